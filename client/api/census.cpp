#include "client/api/census.hpp"

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "client/api/delays.hpp"
#include "proto/sharing.hpp"
#include "proto/text.hpp"

namespace shmbroker::detail {
namespace {

using proto::Phase;
using proto::relaxed;

std::chrono::seconds age(const proto::Word32& since, proto::Control control) {
  return std::chrono::seconds(
      std::max(static_cast<std::int32_t>(control.header().clock.load(relaxed) - since.load(relaxed)), 0));
}

/// Nothing if the endpoint is not waiting.
std::optional<WaiterInfo> waiter_at(proto::EndpointId id, proto::Control control) {
  const proto::EndpointSlot& slot = control.endpoint(id);
  WaiterInfo waiter{.duration = age(slot.activity_since, control)};
  switch (static_cast<proto::Activity>(slot.activity.load(relaxed))) {
    case proto::Activity::message:
      waiter.reason = WaitReason::message;
      return waiter;
    case proto::Activity::room:
      waiter.reason = WaitReason::room;
      return waiter;
    case proto::Activity::receivers:
      waiter.reason = WaitReason::receivers;
      return waiter;
    case proto::Activity::drain:
      waiter.reason = WaitReason::drain;
      return waiter;
    case proto::Activity::reply:
      waiter.reason = WaitReason::reply;
      return waiter;
    case proto::Activity::blocks:
      waiter.reason = WaitReason::blocks;
      return waiter;
    case proto::Activity::memory:
      break;
    default:
      return std::nullopt;
  }
  const std::uint64_t want = slot.want.load(relaxed);
  waiter.bytes = proto::Want::unpack(want).size;
  if (waiter.bytes == proto::Want::bare) waiter.bytes = 0;
  waiter.reason = WaitReason::memory;
  if (slot.shortage.want.load(relaxed) == want) {
    const auto obstacle = static_cast<proto::Obstacle>(slot.shortage.obstacle.load(relaxed));
    if (obstacle == proto::Obstacle::cap) waiter.reason = WaitReason::cap;
    if (obstacle == proto::Obstacle::quota || obstacle == proto::Obstacle::budget)
      waiter.reason = WaitReason::quota;
  }
  return waiter;
}

bool is_message(Phase phase) {
  return phase == Phase::allocated || phase == Phase::sent || phase == Phase::taken || phase == Phase::mailed;
}

/// Reading any other would give it a page.
template <class Visit>
void each_ticket(const proto::Description& description, Visit visit) {
  const auto ranges =
      description.ticket_ranges.value_or(std::vector<std::uint32_t>{0, description.ticket_limit});
  for (std::size_t at = 1; at < ranges.size(); at += 2) {
    for (proto::TicketId id = ranges[at - 1]; id < ranges[at]; ++id) visit(id);
  }
}

/// Each buffer counts once, by its own ticket.
void count_buffers(const proto::Description& description, proto::Control control, SessionInfo& info) {
  std::vector<proto::Traffic> used(proto::max_memories);
  each_ticket(description, [&](proto::TicketId id) {
    const proto::Ticket& ticket = control.ticket(id);
    const Phase phase = proto::state_of(ticket).phase;
    const proto::Kind kind = proto::kind_of(ticket);
    if ((kind == proto::Kind::slot || kind == proto::Kind::block) &&
        (is_message(phase) || phase == Phase::shared || phase == Phase::part))
      used[proto::Address::Memory::get(proto::address_of(ticket))] += {1, proto::extras_of(ticket).size};
  });
  for (const proto::MemoryFacts& facts : description.memories) {
    if (facts.annex_of) used.at(*facts.annex_of) += used.at(facts.id);
  }
  for (const proto::MemoryFacts& facts : description.memories) {
    if (facts.annex_of) continue;
    MemoryInfo memory{facts.id >= proto::max_segments && !facts.is_added,
                      facts.name,
                      facts.size,
                      used.at(facts.id).bytes,
                      used.at(facts.id).messages,
                      std::nullopt,
                      facts.prepared,
                      facts.prefault,
                      facts.lock,
                      facts.huge_pages,
                      facts.numa_node};
    const auto creator = std::ranges::find(description.endpoints, facts.creator, &proto::EndpointFacts::id);
    if (creator != description.endpoints.end())
      memory.creator =
          std::ranges::find(description.clients, creator->client, &proto::ClientFacts::id)->serial;
    info.used_bytes += memory.used_bytes;
    (memory.is_region ? info.regions : info.segments).push_back(memory);
  }
}

void count_in(ChannelInfo& channel, const proto::EndpointFacts& endpoint) {
  const bool sends = endpoint.role == proto::Role::sender;
  ++(sends ? channel.senders : channel.receivers);
  channel.taps += endpoint.tap ? 1 : 0;
  if (endpoint.side_of != 0) return;
  (sends ? channel.sent_messages : channel.received_messages) += endpoint.traffic.messages;
  (sends ? channel.sent_bytes : channel.received_bytes) += endpoint.traffic.bytes;
}

/// The endpoints' own counts fall short when one is killed in a call, and the daemon's tally when the channel
/// is older than the daemon's release. So the higher one is right.
void balance(ChannelInfo& channel, const proto::Tally& tally) {
  if (channel.pattern != Pattern::broadcast)
    channel.sent_messages = std::max(channel.sent_messages, tally.addressed);
  channel.addressed_messages = std::max(channel.sent_messages, tally.addressed);
  const std::uint64_t deliveries = std::max(channel.received_messages, tally.received);
  channel.received_messages = deliveries - std::min(deliveries, channel.redelivered_messages);
  channel.discarded_messages = tally.discarded;
}

/// Adds up the buffers behind one client's messages.
class Keeper {
 public:
  void count(proto::Control control, proto::TicketId held, ClientInfo& client) {
    const proto::TicketId buffer = proto::buffer_of(control, held);
    if (buffer != held && !roots_.insert(buffer).second) return;
    const proto::Ticket& ticket = control.ticket(buffer);
    if (buffer != held || proto::kind_of(ticket) != proto::Kind::head)
      return add(ticket, buffer != held, client);
    proto::each_part(control, ticket, [&](const proto::Ticket& part) {
      if (proto::kind_of(part) != proto::Kind::reference) return add(part, false, client);
      const proto::TicketId root = proto::root_of(part).ticket;
      if (roots_.insert(root).second) add(control.ticket(root), true, client);
    });
  }

 private:
  static void add(const proto::Ticket& buffer, bool is_shared, ClientInfo& client) {
    client.kept_bytes += proto::extras_of(buffer).size;
    client.kept_shared_bytes += is_shared ? proto::extras_of(buffer).size : 0;
  }

  std::set<proto::TicketId> roots_;
};

bool is_stopped(std::uint32_t pid) {
  std::string line;
  std::getline(std::ifstream(proto::text("/proc/", pid, "/stat")), line, '\0');
  const std::size_t name_end = line.rfind(") ");  // the state follows the name, which may have any characters
  return name_end != std::string::npos && (line[name_end + 2] == 'T' || line[name_end + 2] == 't');
}

struct LinkOfChannel {
  enum Kind : std::uint8_t { main, side, keeper };

  /// For a ticket that waits on the link `id`.
  void count(proto::Control control, proto::LinkId id, const proto::Ticket& ticket) const {
    if (kind != side) {
      ++(kind == main ? channel->queued_messages : channel->retained_messages);
      (kind == main ? channel->queued_bytes : channel->retained_bytes) += proto::extras_of(ticket).size;
    }
    if (kind != keeper && control.link(id).lossy.load(relaxed) == 0)
      channel->oldest_queued = std::max(channel->oldest_queued, age_in_queue(control, id, ticket));
  }

  ChannelInfo* channel = nullptr;
  Kind kind = main;
};

}  // namespace

SessionInfo take_census(const proto::Description& description, proto::Control control) {
  SessionInfo info{{.name = description.key.name,
                    .uid = description.key.uid,
                    .is_persistent = description.persistent,
                    .size_bytes = description.size,
                    .committed_bytes = description.committed,
                    .free_bytes = description.free,
                    .largest_free_bytes = description.largest_free,
                    .lost_messages = description.lost,
                    .client_count = description.clients.size(),
                    .discarded_messages = description.discarded}};
  info.clients.reserve(description.clients.size());
  info.channels.reserve(description.channels.size());
  std::map<proto::ClientId, ClientInfo*> clients;
  std::map<std::uint32_t, ChannelInfo*> channels;
  std::map<proto::LinkId, LinkOfChannel> links;
  std::map<proto::LinkId, std::uint64_t> queued;
  const auto channel_of = [&](const proto::EndpointFacts& endpoint) {
    return channels[endpoint.side_of != 0 ? endpoint.side_of : endpoint.channel];
  };
  for (const proto::ClientFacts& facts : description.clients) {
    clients[facts.id] = &info.clients.emplace_back(ClientInfo{.id = facts.serial,
                                                              .pid = facts.pid,
                                                              .uid = facts.uid,
                                                              .name = facts.name,
                                                              .leased_bytes = facts.leased,
                                                              .cap_bytes = facts.cap,
                                                              .reserve_bytes = facts.reserve,
                                                              .is_stopped = is_stopped(facts.pid)});
  }
  for (const proto::ChannelFacts& facts : description.channels) {
    channels[facts.id] = &info.channels.emplace_back(ChannelInfo{.name = facts.name,
                                                                 .pattern = facts.pattern,
                                                                 .link = facts.link,
                                                                 .capacity = facts.capacity,
                                                                 .lost_messages = facts.lost,
                                                                 .redelivered_messages = facts.redelivered,
                                                                 .sent_messages = facts.sent.messages,
                                                                 .sent_bytes = facts.sent.bytes,
                                                                 .received_messages = facts.received.messages,
                                                                 .received_bytes = facts.received.bytes,
                                                                 .type = facts.type,
                                                                 .retain = facts.retain,
                                                                 .expected_senders = facts.senders,
                                                                 .last_mark = facts.last_mark,
                                                                 .label = facts.label});
    for (const proto::LinkFacts& link : facts.links)
      links[link.id] = {channels[facts.id], LinkOfChannel::main};
    for (const proto::LinkFacts& link : facts.side_links)
      links[link.id] = {channels[facts.id], LinkOfChannel::side};
    for (const proto::LinkId keeper : facts.keepers)
      links[keeper] = {channels[facts.id], LinkOfChannel::keeper};
  }
  for (const proto::EndpointFacts& endpoint : description.endpoints) {
    ChannelInfo* channel = channel_of(endpoint);
    if (channel != nullptr) count_in(*channel, endpoint);
    if (auto waiter = waiter_at(endpoint.id, control)) {
      waiter->client = clients.at(endpoint.client)->id;
      if (channel != nullptr) waiter->channel = channel->name;
      info.waiters.push_back(*waiter);
    }
  }

  for (const proto::ChannelFacts& facts : description.channels) {
    balance(*channels[facts.id], facts.tally);
    info.discarded_messages += facts.tally.discarded;
  }

  std::map<proto::ClientId, Keeper> keepers;
  each_ticket(description, [&](proto::TicketId id) {
    const proto::Ticket& ticket = control.ticket(id);
    const proto::TicketState state = proto::state_of(ticket);
    if (!is_message(state.phase)) return;
    ++info.live_messages;
    if (state.phase == Phase::sent) {
      ++queued[state.owner];
      if (const auto link = links.find(state.owner); link != links.end())
        link->second.count(control, state.owner, ticket);
    } else if (ClientInfo* client = clients[state.owner]) {
      ++client->held_messages;
      client->held_bytes += proto::extras_of(ticket).size;
      keepers[state.owner].count(control, id, *client);
      client->oldest_held = std::max(client->oldest_held, age(ticket.since, control));
    }
  });
  count_buffers(description, control, info);
  std::map<proto::EndpointId, std::uint64_t> queued_at;
  for (const proto::ChannelFacts& facts : description.channels) {
    for (const proto::LinkFacts& link : facts.links) {
      for (const proto::EndpointId end : {link.sender, link.receiver}) queued_at[end] += queued[link.id];
    }
    for (const proto::LinkFacts& link : facts.side_links) queued_at[link.receiver] += queued[link.id];
    add_delays(*channels[facts.id], facts, control);
  }
  for (const proto::EndpointFacts& endpoint : description.endpoints) {
    if (const ChannelInfo* channel = channel_of(endpoint)) {
      info.endpoints.push_back({endpoint.serial, clients.at(endpoint.client)->id, channel->name,
                                endpoint.role == proto::Role::sender, endpoint.traffic.messages,
                                endpoint.traffic.bytes, queued_at[endpoint.id], endpoint.lossy, endpoint.tap,
                                endpoint.owed_mark});
    }
  }
  return info;
}

}  // namespace shmbroker::detail
