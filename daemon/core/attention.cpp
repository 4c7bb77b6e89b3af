#include "core/attention.hpp"

#include <bit>

namespace shmbroker::core {
namespace {

std::set<std::uint32_t> take_flags(proto::Control control, proto::Flagged table, std::uint32_t limit) {
  std::set<std::uint32_t> ids;
  for (std::uint32_t first = 0; first < limit; first += 64) {
    proto::Word64& word = control.flags(table, first);
    for (std::uint64_t bits = word.load() == 0 ? 0 : word.exchange(0); bits != 0; bits &= bits - 1)
      ids.insert(ids.end(), first + static_cast<std::uint32_t>(std::countr_zero(bits)));
  }
  return ids;
}

}  // namespace

Attention::Attention(const Context& context) : context_(context) {
  for (const auto& [id, client] : context.store.clients) note_client(id);
}

void Attention::note_client(ClientId id) {
  if (context_.store.clients.at(id).revision == 0) unflagging_.insert(id);
}

News Attention::take() {
  using proto::Flagged;
  const Store& store = context_.store;
  News news{take_flags(context_.control, Flagged::endpoints, proto::max_endpoints),
            take_flags(context_.control, Flagged::links, store.session().link_limit)};
  std::set<ClientId> clients = take_flags(context_.control, Flagged::clients, proto::max_clients);
  if (std::exchange(is_wide_, false)) {
    for (const auto& [id, endpoint] : store.endpoints) news.endpoints.insert(news.endpoints.end(), id);
    for (const auto& [id, link] : store.links) news.links.insert(news.links.end(), id);
    return news;
  }
  clients.insert(unflagging_.begin(), unflagging_.end());
  for (const ClientId client : clients) {
    for (const EndpointId endpoint : store.endpoints.with(By::client, client)) {
      news.endpoints.insert(endpoint);
      for (const By end : {By::sender, By::receiver}) {
        for (const LinkId link : store.links.with(end, endpoint)) news.links.insert(link);
      }
    }
  }
  return news;
}

}  // namespace shmbroker::core
