#include "core/session.hpp"

#include <algorithm>

#include "core/shedding.hpp"

namespace shmbroker::core {
namespace {

using namespace std::chrono_literals;
using proto::format_size;
using proto::relaxed;

constexpr auto parting_time = 2ms;  // per turn

}  // namespace

std::string name_of(const ClientRecord& client) {
  return proto::text("client ", proto::quote(client.name), " (pid ", client.pid, ", user ", client.uid, ")");
}

Session::Session(Host& node, Accounts& accounts, Treasurer& treasurer, std::unique_ptr<SessionHost> host,
                 Store store)
    : host_(std::move(host)),
      context_{node, accounts, *host_, host_->control(), std::move(store)},
      session_charge_(accounts, context_.uid(), Resource::sessions, 1),
      fd_charge_(accounts, context_.uid(), Resource::fds, fds_per_session),
      attention_(context_),
      liveness_(context_),
      arena_(context_),
      lender_(context_, arena_, treasurer),
      regions_(context_, arena_, lender_),
      sweeper_(context_),
      channels_(context_, sweeper_),
      reaper_(context_, channels_, sweeper_),
      unread_(context_, channels_.links()),
      standstills_(context_, channels_.links()) {
  count_old_clients();
  context_.control.header().capabilities.store(proto::all_capabilities);
  for (const auto& [id, client] : context_.store.clients) {
    client_charges_.try_emplace(id, accounts, client.uid);
  }
}

void Session::count_old_clients() const {
  const auto count = static_cast<std::uint32_t>(std::ranges::count_if(
      context_.store.clients, [](const auto& client) { return client.second.revision == 0; }));
  proto::Word32& shown = context_.control.header().old_clients;
  if (shown.load(relaxed) != count) shown.store(count);
}

void Session::look_at_everything() {
  liveness_.find_dead(256);
  attention_.widen();
}

std::optional<TimePoint> Session::turn() {
  const TimePoint now = context_.node.now();
  proto::Header& header = context_.control.header();
  if (header.magic.load(relaxed) != proto::layout_magic || header.fate.load(relaxed) != 0) {
    throw Corruption("its header was overwritten");
  }
  const auto seconds = static_cast<std::uint32_t>(now.time_since_epoch() / 1s);
  if (header.clock.load(relaxed) != seconds) header.clock.store(seconds, relaxed);

  liveness_.check_suspects(now);
  News news = attention_.take();
  lender_.look_at(news.endpoints);
  channels_.look_for_marks(news.endpoints);
  maybe_parting_.merge(news.endpoints);
  channels_.look_at(news.links);
  behind_ = !part_endpoints(now + parting_time);
  if (!behind_ && departing_.empty() && reaper_.has_work()) {
    channels_.settle();  // the reaper may create links, so what was freed above must be committed
    departing_ = reaper_.step();
    for (const auto& [client, estate] : departing_) {
      for (const EndpointId id : context_.store.endpoints.with(By::client, client)) maybe_parting_.insert(id);
    }
    behind_ = !departing_.empty() && !part_endpoints(now + parting_time);
  }
  if (!behind_ && !departing_.empty()) {
    for (const auto& [client, estate] : std::exchange(departing_, {})) remove(client, estate);
  }
  if (header.old_clients.load(relaxed) != 0) count_old_clients();
  behind_ = !channels_.settle() || behind_;
  sweeper_.step();
  behind_ = behind_ || sweeper_.is_busy();

  regions_.settle();  // one that has ended must not count against a request
  std::optional<TimePoint> next = lender_.serve(
      [&](ClientId client) { return shed_for_allocation(context_, arena_, channels_.links(), client); });
  regions_.settle();
  shed_for_regions(context_, channels_.links());
  unread_.warn(now);
  standstills_.watch(now);
  const bool asked = header.wake_all.load(relaxed) != 0 && header.wake_all.exchange(0) != 0;
  if (std::exchange(wake_all_, false) || asked) context_.wake_all();

  if (is_cleaning_up() || sweeper_.is_busy() || sweeper_.is_searching()) return now;

  next = sooner(sooner(next, channels_.due()), liveness_.due());
  return next ? std::optional(std::max(now, *next)) : next;
}

bool Session::part_endpoints(TimePoint until) {
  bool parted = false;
  for (; !maybe_parting_.empty(); maybe_parting_.erase(maybe_parting_.begin())) {
    const EndpointId id = *maybe_parting_.begin();
    if (context_.store.endpoints.find(id) == nullptr) continue;
    const EndpointRecord endpoint = context_.store.endpoints.at(id);
    // acquire: pairs with the release in ~Endpoint, so that all it sent is seen
    auto parting = static_cast<proto::Parting>(context_.control.endpoint(id).parting.load(proto::acquire));
    if (parting > proto::Parting::removed) throw Corruption("an endpoint has an impossible state");
    // A region that had a creator before keeps its name.
    if (parting == proto::Parting::open && context_.is_withdrawn(endpoint.client, endpoint.request))
      parting = endpoint.resumed ? proto::Parting::closed : proto::Parting::removed;
    if (parting == proto::Parting::open && departing_.contains(endpoint.client))
      parting = proto::Parting::aborted;
    if (parting == proto::Parting::open) continue;
    if (std::exchange(parted, true) && context_.node.now() > until) return false;
    lender_.retire(id);
    if (endpoint.role == proto::Role::creator) regions_.part(endpoint.memory, parting);
    channels_.part(id, parting);
  }
  return true;
}

void Session::remove(ClientId client, const Estate& estate) {
  Store& store = context_.store;
  const std::string name = name_of(store.clients.at(client));
  if (context_.has_left(client)) {
    context_.log(Severity::debug, name + " left", store.clients.at(client).pid);
  } else {
    wake_all_ = true;  // it may have owed a wake-up, or a flag
    attention_.widen();
    context_.log(Severity::warning,
                 proto::text(name, " died: reclaimed ", format_size(estate.bytes),
                             "; messages: ", estate.reclaimed, " unsent, ", estate.sent,
                             " sent and to be delivered, ", estate.requeued, " queued for it and passed on, ",
                             estate.redelivered, " redelivered, ", estate.lost, " lost"),
                 store.clients.at(client).pid);
  }
  channels_.forget(client);
  arena_.forget(client);
  store.clients.erase(client);
  client_charges_.erase(client);
  liveness_.forget(client);
  attention_.forget_client(client);
}

void Session::end(proto::Fate fate) {
  if (fate != proto::Fate::corrupt) unread_.report_losses();
  context_.control.header().fate.store(static_cast<std::uint32_t>(fate));
  for (const auto& [id, endpoint] : context_.store.endpoints)
    context_.control.endpoint(id).epoch.fetch_add(1);
  // Whatever the notices say, since they may have been overwritten.
  for (const auto& [id, endpoint] : context_.store.endpoints)
    host_->ring(endpoint.client, id, proto::Bell::futex);
  host_->end();
}

}  // namespace shmbroker::core
