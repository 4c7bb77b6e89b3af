// The part of Session that answers requests.
#include <algorithm>

#include "core/session.hpp"

namespace shmbroker::core {

using proto::format_size;
using proto::relaxed;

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
  if (request.revision == 0) admit_old_client();
  std::vector<MemoryRecord> segments = segments_of(store);
  const std::optional<MemoryId> chosen = choose_segment(request, segments);
  being_joined_ = !chosen;
  if (!chosen) return std::nullopt;
  const MemoryId segment = *chosen;
  if (segment >= proto::max_segments) segments.push_back(store.memories.at(segment));
  if (const std::uint64_t bytes = arena_.unpinned_bytes(); bytes != 0) {
    being_joined_ = !lender_.afford(bytes, {"prefaulting it needs", "make it smaller"});
    if (being_joined_) return std::nullopt;
    arena_.pin();
  }
  const std::optional<Extent> reserve =
      request.reserve == 0 ? Extent{} : find_reserve(request.reserve, segment);
  being_joined_ = !reserve;
  if (!reserve) return std::nullopt;

  const ClientId id = store.clients.vacancy();
  host_->hand_out_membership(id);
  for (const MemoryRecord& memory : segments) host_->hand_out_memory(memory.id, !request.read_only);
  context_.control.client(id).leaving.store(0, relaxed);
  context_.control.client(id).withdrawn.store(0, relaxed);
  ClientRecord& client = store.clients.edit(id);
  client = {.serial = store.take_serial(),
            .uid = peer.uid,
            .pid = peer.pid,
            .name = request.client_name,
            .read_only = request.read_only,
            .segment = segment,
            .revision = request.revision};
  attention_.note_client(id);
  if (request.cap) client.cap = std::min(*request.cap, proto::max_session_size);
  if (reserve->size != 0) arena_.set_reserve(id, *reserve);
  store.commit();
  client_charges_.try_emplace(id, context_.accounts, peer.uid);
  context_.log(Severity::debug, name_of(client) + " joined", client.pid);
  return proto::Joined{.session = token(),
                       .client = id,
                       .client_serial = client.serial,
                       .size = record().size,
                       .segments = segments,
                       .segment = segment};
}

std::optional<MemoryId> Session::choose_segment(const proto::Join& request,
                                                const std::vector<MemoryRecord>& first) {
  if (!request.segment_name) {
    const auto near = std::ranges::find(first, request.numa_node, &MemoryRecord::numa_node);
    return check_segment(request.segment.value_or(near == first.end() ? 0 : near->id));
  }
  for (const auto& [id, memory] : context_.store.memories) {
    if (is_segment(memory) && memory.name == request.segment_name) return id;
  }
  return regions_.add_segment(*request.segment_name, request.settings);
}

/// The count is corrected at the next turn if the join fails.
void Session::admit_old_client() const {
  proto::Header& header = context_.control.header();
  header.old_clients.fetch_add(1);  // pairs with Client::allow_wide
  if (header.has_wide.load() != 0) {
    proto::refuse(Errc::version_mismatch,
                  "it has had a message of more than 65,536 parts, which the library of 1.0.0 cannot read; "
                  "upgrade this program's library");
  }
}

std::shared_ptr<Charge> Session::vacant_seat(ClientId client) const {
  const auto found = client_charges_.find(client);
  return found != client_charges_.end() && found->second.seat.use_count() == 1 ? found->second.seat : nullptr;
}

void Session::check_settings(const proto::SessionSettings& settings) const {
  check_settings_match(record(), settings);
  check_memories_match("session", segments_of(context_.store), settings.memory);
}

MemoryId Session::check_segment(std::uint64_t segment) const {
  const std::size_t count = segments_of(context_.store).size();
  if (segment >= count) {
    proto::refuse(Errc::invalid_argument, "there is no segment ", segment, ": the session has ", count,
                  "; count from 0, or create it with more `numa_nodes`");
  }
  return static_cast<MemoryId>(segment);
}

std::optional<Extent> Session::find_reserve(std::uint64_t bytes, MemoryId segment) {
  if (bytes > record().size) {
    proto::refuse(Errc::too_large, "cannot reserve ", format_size(bytes), ": the session is ",
                  format_size(record().size), "; raise its size");
  }
  Relief relief = Relief::made;
  Shape shape{bytes, 1, segment};
  const Fit fit = lender_.make_room(nobody, shape, relief);
  if (relief == Relief::made) return fit.extent;
  if (relief == Relief::partial) return std::nullopt;
  if (fit.obstacle == proto::Obstacle::quota || fit.obstacle == proto::Obstacle::budget) {
    proto::refuse(Errc::limit_exceeded, "cannot reserve ", format_size(bytes), ": user ", context_.uid(),
                  " has ", format_size(context_.accounts.user_room(context_.uid(), Resource::bytes)),
                  " left of its quota, and the node ",
                  format_size(context_.accounts.node_room(Resource::bytes)),
                  " of its budget; reserve less, or raise them in the daemon's configuration");
  }
  const ExtentSet space = arena_.obtainable(nobody, arena_.survey());
  proto::refuse(Errc::out_of_memory, "cannot reserve ", format_size(bytes), ": ", format_size(space.total()),
                " is free, and the largest free block is ", format_size(space.largest()),
                "; start this client before the session fills, or raise the session's size");
}

std::optional<proto::Opened> Session::open(ClientId client, std::uint64_t request_id,
                                           const proto::Open& request) {
  if (context_.is_withdrawn(client, request_id)) proto::refuse(Errc::interrupted, "the open was withdrawn");
  const auto& endpoints = context_.store.endpoints;
  const std::vector<EndpointId> earlier =
      endpoints.with(By::request, EndpointRecord::request_key(client, request_id));
  const auto same =
      std::ranges::find(earlier, request_id, [&](EndpointId one) { return endpoints.at(one).request; });
  const auto id = same != earlier.end() ? *same : add_endpoint(client, request_id, request);
  if (!id) return std::nullopt;
  proto::Opened opened = channels_.describe(*id);
  if (endpoints.at(*id).role == proto::Role::creator) {
    regions_.publish();
    opened.leases = regions_.leases_of(opened.memory);
  }
  return opened;
}

std::optional<EndpointId> Session::add_endpoint(ClientId client, std::uint64_t request_id,
                                                const proto::Open& request) {
  const EndpointId id = channels_.make_room_for(request.role);
  EndpointRecord endpoint{.client = client,
                          .role = request.role,
                          .request = request_id,
                          .memory = request.segment ? check_segment(*request.segment)
                                                    : context_.store.clients.at(client).segment};
  if (request.role == proto::Role::creator &&
      !regions_.claim(request.region.value_or(proto::RegionSettings{}), id, endpoint))
    return std::nullopt;
  if (request.role == proto::Role::creator || request.role == proto::Role::allocator)
    return channels_.add(endpoint);
  return channels_.open(endpoint, request, [&](std::uint64_t bytes) {
    return lender_.afford(bytes, {"its queues need", "lower the capacity", true});
  });
}

proto::Mapped Session::map(ClientId client, MemoryId memory) {
  const MemoryRecord* record = context_.store.memories.find(memory);
  if (record == nullptr) proto::refuse(Errc::not_found, "it has no region ", memory);
  host_->hand_out_memory(memory, !context_.store.clients.at(client).read_only);
  return {*record};
}

void Session::note_prepared(MemoryId memory) {
  if (context_.store.memories.find(memory) == nullptr)
    proto::refuse(Errc::not_found, "it has no region ", memory);
  context_.store.memories.edit(memory).prepared = true;
  context_.store.commit();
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
  const Survey idle = arena_.survey_idle();
  const ExtentSet space = arena_.obtainable(nobody, idle);
  std::uint64_t free = space.total() - arena_.annexed_bytes();
  for (const Usage& usage : idle) {
    if (arena_.has_lease_in(proto::Address::Memory::get32(store.leases.at(usage.lease).extent.offset)))
      free += usage.yield;
  }
  proto::Description description{
      .key = {record().name, record().uid},
      .persistent = record().persistent,
      .size = record().size,
      .committed = arena_.charged_bytes() + regions_.charged_bytes() + channels_.links().charged_bytes(),
      .free = std::min(free, record().size),
      .largest_free = std::min({space.largest(), free, record().size}),
      .lost = record().lost,
      .ticket_limit = record().ticket_limit,
      .discarded = record().discarded,
      .ticket_ranges = arena_.ticket_ranges(),
      .capabilities = proto::all_capabilities};
  for (const auto& [id, client] : store.clients) {
    description.clients.push_back({id, client.serial, client.pid, client.uid, client.name,
                                   arena_.leased_by(id), client.cap, client.reserve.size});
  }
  for (const auto& [id, endpoint] : store.endpoints) {
    const ChannelId side_of = endpoint.is_side_tap() ? endpoint.channel : 0;
    const bool sends = endpoint.role == proto::Role::sender;
    description.endpoints.push_back(
        {id, endpoint.client, endpoint.role, side_of == 0 ? endpoint.channel : 0, endpoint.serial,
         context_.traffic_of(id), endpoint.is_lossy(), endpoint.tap, side_of,
         sends ? store.channels.at(endpoint.channel).eras.mark_before(endpoint.era + 1) : std::nullopt});
  }
  description.channels = describe_channels();
  for (const auto& [id, memory] : store.memories) description.memories.push_back(memory);
  host_->hand_out_view();
  return description;
}

std::vector<proto::ChannelFacts> Session::describe_channels() {
  const Store& store = context_.store;
  const auto links_of = [&](By by, ChannelId channel) {
    std::vector<proto::LinkFacts> links;
    for (const LinkId id : store.links.with(by, channel))
      links.push_back({id, store.links.at(id).sender, store.links.at(id).receiver});
    return links;
  };
  const std::map<ChannelId, proto::Tally> tallies = channels_.tallies();
  const auto capacity_of = [&](ChannelId id, const ChannelRecord& channel) {
    std::optional<std::uint32_t> largest;  // of the links that their ends' buffers have sized
    for (const LinkId each : store.links.with(By::channel, id)) {
      const LinkRecord& link = store.links.at(each);
      const EndpointRecord* const sender = store.endpoints.find(link.sender);
      if (sender != nullptr && sender->buffer != 0) largest = std::max(largest.value_or(0), link.capacity);
    }
    return largest.value_or(channel.capacity);
  };
  auto standstills = standstills_.measure(context_.node.now());
  std::vector<proto::ChannelFacts> channels;
  for (const auto& [id, channel] : store.channels) {
    channels.push_back({id,
                        channel.name,
                        channel.pattern,
                        channel.link,
                        capacity_of(id, channel),
                        channel.lost,
                        channel.redelivered,
                        links_of(By::channel, id),
                        channel.sent,
                        channel.received,
                        channel.type,
                        tallies.at(id),
                        links_of(By::side_of, id),
                        store.links.with(By::keeper_of, id),
                        channel.retain.value_or(0),
                        channel.senders.value_or(1),
                        channel.eras.mark_before(channel.eras.complete),
                        channel.gauge,
                        static_cast<std::uint64_t>(standstills[id] / std::chrono::milliseconds(1)),
                        channel.label});
  }
  return channels;
}

void Session::make_persistent() {
  context_.store.edit_session().persistent = true;
  context_.store.commit();
}

}  // namespace shmbroker::core
