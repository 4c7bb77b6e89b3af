// The links that a sender or a receiver gets when it opens.
#include <algorithm>

#include "core/channels.hpp"
#include "proto/retention.hpp"

namespace shmbroker::core {

using proto::Role;

namespace {

/// A receiver that is still to come has no `buffer`, and no client.
std::uint32_t capacity_between(const EndpointRecord& from, const EndpointRecord& to,
                               const ChannelRecord& channel) {
  if (to.backlog != 0) return to.backlog;
  const bool is_shared = from.buffer != 0 && (to.buffer != 0 || to.client == nobody);
  return is_shared ? from.buffer + to.buffer : channel.capacity;
}

}  // namespace

Channels::Wiring Channels::wiring_of(const EndpointRecord& endpoint, const ChannelRecord& channel) const {
  const bool sends = endpoint.role == Role::sender;
  const bool broadcast = channel.pattern == Pattern::broadcast;
  Wiring wiring{0, endpoint.backlog != 0 ? endpoint.backlog : channel.capacity};
  // The endpoints without a channel are listed under the id 0.
  const bool exists = endpoint.channel != 0;
  const bool has_receivers = exists && has_members(endpoint.channel, Role::receiver);
  const std::size_t senders = exists ? store_.endpoints.count(By::sends_on, endpoint.channel) : 0;
  if (sends) {
    wiring.links = has_receivers || broadcast ? 0 : 1;
    wiring.capacity = std::max(wiring.capacity, endpoint.buffer);
    for (const EndpointId reader : exists ? readers(endpoint.channel) : std::vector<EndpointId>()) {
      ++wiring.links;
      wiring.capacity =
          std::max(wiring.capacity, capacity_between(endpoint, store_.endpoints.at(reader), channel));
    }
  } else if (has_receivers || broadcast || endpoint.is_side_tap() || endpoint.buffer != 0) {
    wiring.links = senders;
    for (const EndpointId sender :
         exists ? members(endpoint.channel, Role::sender) : std::vector<EndpointId>())
      wiring.capacity =
          std::max(wiring.capacity, capacity_between(store_.endpoints.at(sender), endpoint, channel));
  }
  if (const std::uint32_t retain = channel.retain.value_or(0); retain != 0) {
    const bool had_keepers = exists && store_.channels.at(endpoint.channel).retain == retain;
    wiring.links += (sends ? 1 : 0) + (had_keepers ? 0 : senders);
    wiring.capacity = std::max(wiring.capacity, proto::keeper_capacity(retain));
  }
  return wiring;
}

void Channels::link(EndpointId sender, EndpointId receiver) {
  const EndpointRecord& from = store_.endpoints.at(sender);
  const EndpointRecord to = receiver == nobody ? EndpointRecord{} : store_.endpoints.at(receiver);
  if (to.is_side_tap() && context_.is_old(from)) return;  // it would deal messages to the tap
  note_changed(links_.create({.channel = from.channel,
                              .sender = sender,
                              .receiver = receiver,
                              .writer = from.client,
                              .capacity = capacity_between(from, to, store_.channels.at(from.channel)),
                              .lossy = to.is_lossy(),
                              .era = from.era,
                              .every = to.every}));
}

void Channels::connect_sender(EndpointId id) {
  const ChannelId channel_id = store_.endpoints.at(id).channel;
  ChannelRecord& channel = store_.channels.edit(channel_id);
  if (drained_.erase(channel_id) != 0) channel.lost_before_stream = channel.lost_receivers;
  for (const EndpointId reader : readers(channel_id)) {
    link(id, reader);
    at_end_.erase(reader);
  }
  if (!has_members(channel_id, Role::receiver) && channel.pattern != Pattern::broadcast) link(id, nobody);
}

void Channels::connect_receiver(EndpointId id) {
  const EndpointRecord& endpoint = store_.endpoints.at(id);
  if (has_own_copies(endpoint, store_.channels.at(endpoint.channel)) ||
      store_.endpoints.count(By::receives_on, endpoint.channel) > 1) {
    for (const EndpointId sender : members(endpoint.channel, Role::sender)) link(sender, id);
    return;
  }
  for (const LinkId waiting : store_.links.with(By::channel, endpoint.channel)) {
    if (store_.links.at(waiting).deserted) continue;
    LinkRecord& inherited = edit_link(waiting);
    inherited.receiver = id;
    inherited.retired = inherited.retired || endpoint.buffer != 0;  // for a new one with this end's share
  }
  if (endpoint.buffer == 0) return;
  for (const EndpointId sender : members(endpoint.channel, Role::sender)) link(sender, id);
}

void Channels::add_keepers(ChannelId channel) {
  const std::uint32_t retain = store_.channels.at(channel).retain.value_or(0);
  if (retain == 0) return;
  std::set<EndpointId> provided;
  for (const LinkId keeper : store_.links.with(By::keeper_of, channel))
    provided.insert(store_.links.at(keeper).sender);
  for (const EndpointId sender : members(channel, Role::sender)) {
    if (provided.contains(sender)) continue;
    note_changed(links_.create({.channel = channel,
                                .sender = sender,
                                .writer = store_.endpoints.at(sender).client,
                                .capacity = proto::keeper_capacity(retain),
                                .is_keeper = true}));
  }
}

}  // namespace shmbroker::core
