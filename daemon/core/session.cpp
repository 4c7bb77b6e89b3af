#include "core/session.hpp"

#include <algorithm>

namespace shmbroker::core {
namespace {

using namespace std::chrono_literals;
using proto::format_size;
using proto::relaxed;

constexpr auto parting_time = 2ms;  // per turn

std::string name_of(const ClientRecord& client) {
  return proto::text("client ", proto::quote(client.name), " (pid ", client.pid, ", user ", client.uid, ")");
}

}  // namespace

Session::Session(Host& node, Accounts& accounts, Treasurer& treasurer, std::unique_ptr<SessionHost> host,
                 Store store)
    : host_(std::move(host)),
      context_{node, accounts, *host_, host_->control(), std::move(store)},
      session_charge_(accounts, context_.uid(), Resource::sessions, 1),
      fd_charge_(accounts, context_.uid(), Resource::fds, fds_per_session),
      arena_(context_),
      lender_(context_, arena_, treasurer),
      channels_(context_),
      reaper_(context_, channels_) {
  for (const auto& [id, client] : context_.store.clients) {
    client_charges_.try_emplace(id, accounts, client.uid, Resource::clients, 1);
  }
}

std::optional<proto::Joined> Session::join(const Peer& peer, const proto::Join& request) {
  Store& store = context_.store;
  being_joined_ = false;
  proto::check_name(proto::NameOf::client, request.client_name);
  context_.accounts.require(peer.uid, Resource::clients, 1);
  if (store.clients.size() >= proto::max_clients) {
    proto::refuse(Errc::limit_exceeded, "it has ", proto::max_clients,
                  " clients, which is the most; use more sessions");
  }
  if (request.cap && (*request.cap == 0 || *request.cap < request.reserve)) {
    proto::refuse(Errc::invalid_argument, "a cap of ", format_size(*request.cap),
                  " leaves no room for a reserve of ", format_size(request.reserve),
                  " or any message; raise the cap");
  }
  const std::optional<Extent> reserve = request.reserve == 0 ? Extent{} : find_reserve(request.reserve);
  being_joined_ = !reserve;
  if (!reserve) return std::nullopt;

  const ClientId id = store.clients.vacancy();
  host_->hand_out_membership(id);
  context_.control.client(id).leaving.store(0, relaxed);
  ClientRecord& client = store.clients.edit(id);
  client = {.serial = store.take_serial(), .uid = peer.uid, .pid = peer.pid, .name = request.client_name};
  if (request.cap) client.cap = std::min(*request.cap, proto::max_session_size);
  if (reserve->size != 0) arena_.set_reserve(id, *reserve);
  store.commit();
  client_charges_.try_emplace(id, context_.accounts, peer.uid, Resource::clients, 1);
  context_.log(Severity::debug, name_of(client) + " joined", client.pid);
  return proto::Joined{
      .session = token(), .client = id, .client_serial = client.serial, .size = record().size};
}

std::optional<Extent> Session::find_reserve(std::uint64_t bytes) {
  if (bytes > record().size) {
    proto::refuse(Errc::too_large, "cannot reserve ", format_size(bytes), ": the session is ",
                  format_size(record().size), "; raise its size");
  }
  Relief relief = Relief::made;
  const Fit fit = lender_.make_room(nobody, {bytes, 1}, relief);
  if (relief == Relief::made) return fit.extent;
  if (relief == Relief::partial) return std::nullopt;
  if (fit.obstacle == proto::Obstacle::quota || fit.obstacle == proto::Obstacle::budget) {
    proto::refuse(Errc::limit_exceeded, "cannot reserve ", format_size(bytes), ": user ", context_.uid(),
                  " has ", format_size(context_.accounts.user_room(context_.uid(), Resource::bytes)),
                  " left of its quota, and the node ",
                  format_size(context_.accounts.node_room(Resource::bytes)),
                  " of its budget; reserve less, or raise them in the daemon's configuration");
  }
  const ExtentSet space = arena_.obtainable(nobody);
  proto::refuse(Errc::out_of_memory, "cannot reserve ", format_size(bytes), ": ", format_size(space.total()),
                " is free, and the largest free block is ", format_size(space.largest()),
                "; start this client before the session fills, or raise the session's size");
}

std::optional<proto::Opened> Session::open(ClientId client, std::uint64_t request_id,
                                           const proto::Open& request) {
  return channels_.open(client, request_id, request,
                        [&](std::uint64_t bytes) { return lender_.afford_journals(bytes); });
}

void Session::listen(ClientId client, LinkId link) {
  const LinkRecord* record = context_.store.links.find(link);
  if (record == nullptr || record->receiver == nobody ||
      context_.store.endpoints.at(record->receiver).client != client) {
    proto::refuse(Errc::not_found, "this client does not receive from link ", link);
  }
  host_->hand_out_listener(link);
}

proto::Description Session::describe() {
  const Store& store = context_.store;
  const ExtentSet space = arena_.obtainable(nobody);
  proto::Description description{.key = {record().name, record().uid},
                                 .persistent = record().persistent,
                                 .size = record().size,
                                 .committed = arena_.charged_bytes() + channels_.links().charged_bytes(),
                                 .free = std::min(space.total(), record().size),
                                 .largest_free = std::min(space.largest(), record().size),
                                 .lost = record().lost,
                                 .ticket_limit = record().ticket_limit};
  for (const auto& [id, client] : store.clients) {
    description.clients.push_back({id, client.serial, client.pid, client.uid, client.name,
                                   arena_.leased_by(id), client.cap, client.reserve.size});
  }
  for (const auto& [id, endpoint] : store.endpoints) {
    description.endpoints.push_back(
        {id, endpoint.client, endpoint.role, endpoint.channel, endpoint.serial, context_.traffic_of(id)});
  }
  std::map<ChannelId, std::vector<proto::LinkFacts>> links;
  for (const auto& [id, link] : store.links) links[link.channel].push_back({id, link.sender, link.receiver});
  for (const auto& [id, channel] : store.channels) {
    description.channels.push_back({id, channel.name, channel.pattern, channel.link, channel.capacity,
                                    channel.lost, channel.redelivered, std::move(links[id]), channel.sent,
                                    channel.received});
  }
  host_->hand_out_view();
  return description;
}

void Session::make_persistent() {
  context_.store.edit_session().persistent = true;
  context_.store.commit();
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
  if (!behind_ && departing_.empty() && !context_.dead.empty()) {
    channels_.settle();  // the reaper may create links, so what was freed above must be committed
    departing_ = reaper_.step();
    behind_ = !departing_.empty() && !part_endpoints(now + parting_time);
  }
  if (!behind_ && !departing_.empty()) {
    for (const auto& [client, estate] : std::exchange(departing_, {})) remove(client, estate);
    wake_all_ = true;
  }
  behind_ = !channels_.settle() || behind_;
  arena_.collect_retired();
  std::optional<TimePoint> next = lender_.serve();
  const bool asked = header.wake_all.load(relaxed) != 0 && header.wake_all.exchange(0) != 0;
  if (std::exchange(wake_all_, false) || asked) context_.wake_all();

  if (is_cleaning_up()) return now;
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
    if (parting > proto::Parting::aborted) throw Corruption("an endpoint has an impossible state");
    if (parting == proto::Parting::open && departing_.contains(endpoint.client))
      parting = proto::Parting::aborted;
    if (parting == proto::Parting::open) continue;
    if (std::exchange(parted, true) && context_.node.now() > until) return false;
    arena_.retire(id);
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
  context_.control.header().fate.store(static_cast<std::uint32_t>(fate));
  for (const auto& [id, endpoint] : context_.store.endpoints)
    context_.control.endpoint(id).epoch.fetch_add(1);
  // Whatever the notices say, since they may have been overwritten.
  for (const auto& [id, endpoint] : context_.store.endpoints)
    host_->ring(endpoint.client, id, proto::Bell::futex);
  host_->end();
}

}  // namespace shmbroker::core
