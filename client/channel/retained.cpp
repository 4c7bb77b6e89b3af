#include "client/channel/retained.hpp"

#include <map>

#include "client/memory/allocators.hpp"
#include "proto/retention.hpp"

namespace shmbroker::detail {
namespace {

struct Keeper {
  proto::Journal journal;
  std::uint64_t identity = 0;  // LinkSlot::keeps
  std::uint64_t head = 0;
  std::optional<std::uint64_t> start{};  // of what comes on the receiver's links

  /// The daemon may have given the id to another link.
  [[nodiscard]] bool exists() const { return journal.slot().keeps.load() == identity; }
};

/// By the serial of the sender.
std::map<std::uint32_t, Keeper> find_keepers(const Endpoint& receiver) {
  const proto::Control control = receiver.client().control();
  const std::uint32_t limit = std::min(control.header().link_limit.load(), proto::max_links);
  std::map<std::uint32_t, Keeper> keepers;
  for (proto::LinkId id = 0; id < limit; ++id) {
    const std::uint64_t identity = control.link(id).keeps.load();
    if (proto::OpenLink::unpack(identity).channel != receiver.opened().channel) continue;
    const std::uint32_t sender = control.link(id).sender_serial.load();
    const auto journal = proto::Journal::find(control, id);
    if (journal) keepers.emplace(sender, Keeper{*journal, identity, journal->find_head()});
  }
  return keepers;
}

/// A sender that has set marks meanwhile has several links to the receiver.
void agree_with_senders(const Endpoint& receiver, std::map<std::uint32_t, Keeper>& keepers) {
  const proto::Control control = receiver.client().control();
  const std::uint32_t limit = std::min(control.header().link_limit.load(), proto::max_links);
  for (proto::LinkId id = 0; id < limit; ++id) {
    const auto end = proto::LinkEnd::unpack(control.link_ends(id).receiver.load());
    if (end.serial == 0 || end.endpoint != receiver.opened().endpoint) continue;
    const auto found = keepers.find(control.link(id).sender_serial.load());
    if (found == keepers.end()) continue;
    Keeper& keeper = found->second;
    if (const auto start = proto::agree_on_start(control.link(id), end.serial, keeper.head))
      keeper.start = std::min(*start, keeper.start.value_or(*start));
  }
}

/// The order of the oldest message that the keeper has now, if it is full. Else 0.
std::uint64_t oldest_order_in(const Keeper& keeper, std::uint32_t retain) {
  for (std::uint64_t head = keeper.journal.find_head(); head >= retain;) {
    const auto oldest = proto::retained_at(keeper.journal, head - retain);
    if (!keeper.exists()) break;
    if (oldest && keeper.journal.is_waiting(oldest->handle)) return oldest->order;
    if (const std::uint64_t before = std::exchange(head, keeper.journal.find_head()); head == before) break;
  }
  return 0;
}

std::vector<proto::Retained> list_retained(const Endpoint& receiver) {
  std::map<std::uint32_t, Keeper> keepers = find_keepers(receiver);
  agree_with_senders(receiver, keepers);
  // A sender may have retained one more, and then left and taken its link along.
  for (auto& [sender, keeper] : keepers) keeper.head = keeper.journal.find_head();
  agree_with_senders(receiver, keepers);
  std::vector<proto::Retained> messages;
  for (const auto& [sender, keeper] : keepers) {
    const std::uint64_t end = keeper.start.value_or(keeper.head);
    for (std::uint64_t back = 1; back <= std::min<std::uint64_t>(end, receiver.opened().retain); ++back) {
      const auto message = proto::retained_at(keeper.journal, end - back);
      if (!message || !keeper.exists()) break;
      messages.push_back(*message);
    }
  }
  // One sender may have gone on and dropped messages. What others sent before those would leave a gap.
  for (const auto& [sender, keeper] : keepers) {
    const std::uint64_t oldest = oldest_order_in(keeper, receiver.opened().retain);
    std::erase_if(messages, [&](const proto::Retained& message) { return message.order < oldest; });
  }
  std::ranges::sort(messages, std::greater(), &proto::Retained::order);
  if (messages.size() > receiver.opened().retain)
    messages.erase(messages.begin() + receiver.opened().retain, messages.end());
  return messages;
}

}  // namespace

std::vector<Message> fetch_retained(Endpoint& receiver) {
  std::vector<Message> messages;
  if (receiver.opened().retain == 0) return messages;
  Client& client = receiver.client();
  const Allocators::Loan loan(client);
  Deadline deadline(Timeout::never());
  const std::vector<proto::Retained> listed = list_retained(receiver);
  messages.reserve(listed.size());
  for (const proto::Retained& retained : listed) {
    proto::Handle blank;
    require_ok(loan.pool().take_blank(deadline, blank));
    try {
      // If it has gone, so have all before it, and as many newer ones are on the links.
      if (!proto::refer_to_retained(retained, blank, client.id())) {
        client.release(blank);
        break;
      }
      const proto::Extras extras = proto::extras_of(client.control().ticket(blank.ticket));
      map_regions_of(client, blank.ticket, extras);
      MessageAccess::fill_from_ticket(messages.emplace_back(), receiver, blank, extras, false);
    } catch (...) {
      client.release(blank);
      throw;
    }
  }
  return messages;
}

}  // namespace shmbroker::detail
