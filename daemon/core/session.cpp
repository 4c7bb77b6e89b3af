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
      arena_(context_),
      lender_(context_, arena_, treasurer),
      regions_(context_, arena_, lender_),
      sweeper_(context_),
      channels_(context_, sweeper_),
      reaper_(context_, channels_, sweeper_),
      unread_(context_, channels_.links()) {
  context_.control.header().capabilities.store(proto::all_capabilities);
  for (const auto& [id, client] : context_.store.clients) {
    client_charges_.try_emplace(id, accounts, client.uid);
  }
}

void Session::find_dead() {
  for (const auto& [id, client] : context_.store.clients) {
    if (!context_.dead.contains(id) && !host_->is_alive(id)) context_.dead.insert(id);
  }
}

void Session::suspect(ClientId client) { suspects_[client] = {context_.node.now(), 50us}; }

void Session::check_suspects(TimePoint now) {
  for (auto next = suspects_.begin(); next != suspects_.end();) {
    auto& [client, suspicion] = *next;
    if (suspicion.due <= now) {
      if (!host_->is_alive(client)) context_.dead.insert(client);
      suspicion = {now + suspicion.interval, suspicion.interval * 3 / 2};
    }
    // From there on the periodic check is as quick.
    next =
        context_.dead.contains(client) || suspicion.interval > 1s ? suspects_.erase(next) : std::next(next);
  }
}

std::optional<TimePoint> Session::turn() {
  const TimePoint now = context_.node.now();
  proto::Header& header = context_.control.header();
  if (header.magic.load(relaxed) != proto::layout_magic || header.fate.load(relaxed) != 0) {
    throw Corruption("its header was overwritten");
  }
  const auto seconds = static_cast<std::uint32_t>(now.time_since_epoch() / 1s);
  if (header.clock.load(relaxed) != seconds) header.clock.store(seconds, relaxed);

  check_suspects(now);
  behind_ = !part_endpoints(now + parting_time);
  if (!behind_ && departing_.empty() && reaper_.has_work()) {
    channels_.settle();  // the reaper may create links, so what was freed above must be committed
    departing_ = reaper_.step();
    behind_ = !departing_.empty() && !part_endpoints(now + parting_time);
  }
  if (!behind_ && !departing_.empty()) {
    for (const auto& [client, estate] : std::exchange(departing_, {})) remove(client, estate);
    wake_all_ = true;
  }
  behind_ = !channels_.settle() || behind_;
  sweeper_.step();
  behind_ = behind_ || sweeper_.is_busy();
  regions_.settle();
  arena_.collect_retired();
  std::optional<TimePoint> next = lender_.serve(
      [&](ClientId client) { return shed_for_allocation(context_, channels_.links(), client); });
  shed_for_regions(context_, channels_.links());
  unread_.warn(now);
  const bool asked = header.wake_all.load(relaxed) != 0 && header.wake_all.exchange(0) != 0;
  if (std::exchange(wake_all_, false) || asked) context_.wake_all();

  if (is_cleaning_up() || sweeper_.is_busy() || sweeper_.is_searching()) return now;
  if (const auto due = channels_.due()) next = std::max(now, std::min(next.value_or(*due), *due));
  for (const auto& [client, suspicion] : suspects_)
    next = std::min(next.value_or(suspicion.due), suspicion.due);
  return next;
}

bool Session::part_endpoints(TimePoint until) {
  bool parted = false;
  for (auto next = context_.store.endpoints.begin(); next != context_.store.endpoints.end();) {
    const auto [id, endpoint] = *next++;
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
    arena_.retire(id);
    if (endpoint.role == proto::Role::creator) regions_.part(endpoint.memory, parting);
    channels_.part(id, parting);
  }
  return true;
}

void Session::remove(ClientId client, const Estate& estate) {
  Store& store = context_.store;
  const std::string name = name_of(store.clients.at(client));
  if (context_.control.client(client).leaving.load(relaxed) == 1) {
    context_.log(Severity::debug, name + " left", store.clients.at(client).pid);
  } else {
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
  suspects_.erase(client);
  context_.dead.erase(client);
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
