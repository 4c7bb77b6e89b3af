// The part of Channels that removes finished links, and tells endpoints when their stream has ended.
#include "core/channels.hpp"

namespace shmbroker::core {

using proto::relaxed;
using proto::Role;

/// A new receiver of a queue must not report an end that another has reported already.
void Channels::note_reported_ends(ChannelId channel) {
  ChannelRecord& record = store_.channels.edit(channel);
  if (record.pattern == Pattern::broadcast) return;
  const auto unreported = [&](std::uint64_t word) {
    return record.ended_senders - proto::Stream::unpack(word).ended;
  };
  for (const EndpointId id : members(channel, Role::receiver)) {
    const std::uint64_t reported = context_.control.endpoint(id).reported.load(relaxed);
    if (unreported(reported) < unreported(record.reported)) record.reported = reported;
  }
}

Channels::Busy Channels::remove_finished_links(std::size_t& removals, std::size_t& discards) {
  Busy busy;
  std::map<EndpointId, LinkId> last_ended;  // of each lossy receiver
  for (auto next = store_.links.begin(); next != store_.links.end();) {
    const auto& [id, link] = *next++;
    const ChannelRecord& channel = store_.channels.at(link.channel);
    const bool deserted =
        link.receiver == nobody && (channel.pattern == Pattern::broadcast ||
                                    (channel.pattern == Pattern::request && link.sender == nobody));
    if (deserted && !link.deserted) {
      store_.links.edit(id).deserted = links_.journal(id).slot().tail.load();
      store_.commit();  // from here on, what the tail passes counts as discarded
    }
    const bool emptied = deserted && links_.discard_queue(id, discards);
    const bool finished =
        removals != 0 && link.writer == nobody && (deserted ? emptied : links_.journal(id).is_drained());
    if (finished && Links::withdraw(context_.control.link_ends(id).receiver)) {
      links_.remove(id);
      --removals;
    } else if (!finished || channel.redeliver.value_or(0) > 0) {
      // A receiver lets go of a link when it comes back for more. Until then it may die with the last
      // message.
      if (link.lossy && link.writer == nobody && !deserted) {
        // Senders may come and go for days while it is frozen, so only the newest of them keeps its backlog.
        LinkId& newest = last_ended.try_emplace(link.receiver, id).first->second;
        const bool is_newer = link.serial > store_.links.at(newest).serial;
        if (newest != id) links_.discard_queue(is_newer ? std::exchange(newest, id) : id, discards);
      }
      busy.channels.insert(link.channel);
      if (channel.pattern == Pattern::broadcast) busy.receivers.insert(link.receiver);
    }
  }
  return busy;
}

/// For a channel with no link left: whether a death could still bring a message back to it.
bool Channels::is_held(ChannelId channel) {
  const ChannelRecord& record = store_.channels.at(channel);
  if (record.redeliver.value_or(0) == 0 || record.ended_senders == 0) return false;
  const auto& finding = holdings_.of(channel);
  return !finding || !finding->holders.empty();
}

/// Whether the stream ends for this receiver ahead of the channel as a whole.
bool Channels::is_at_end(EndpointId receiver, const Busy& busy) {
  const EndpointRecord& endpoint = store_.endpoints.at(receiver);
  if (store_.channels.at(endpoint.channel).pattern == Pattern::broadcast)
    return !busy.receivers.contains(receiver);
  if (busy.channels.contains(endpoint.channel) || !is_held(endpoint.channel)) return false;
  // What its own client holds cannot come back to it. Several holders may each be waiting for the end before
  // they let go, so they get it together once they stand still.
  const auto& finding = holdings_.of(endpoint.channel);
  return finding && finding->holders.contains(endpoint.client) &&
         (finding->holders.size() == 1 || finding->stands_still);
}

/// Messages are coming back. If the end has been reported already, another follows them.
void Channels::reopen_stream(ChannelId channel) {
  drained_.erase(channel);
  holdings_.forget(channel);
  for (const EndpointId receiver : members(channel, Role::receiver)) at_end_.erase(receiver);
  note_reported_ends(channel);
  ChannelRecord& record = store_.channels.edit(channel);
  if (members(channel, Role::sender).empty() &&
      record.ended_senders == proto::Stream::unpack(record.reported).ended)
    record.ended_senders += record.senders.value_or(1);
}

void Channels::update_streams(const Busy& busy) {
  std::set<ChannelId> attended;
  for (const auto& [id, endpoint] : store_.endpoints) {
    attended.insert(endpoint.channel);
    if (endpoint.role == Role::receiver && is_at_end(id, busy) && at_end_.insert(id).second)
      changed_.insert(endpoint.channel);
  }
  for (auto next = store_.channels.begin(); next != store_.channels.end();) {
    const auto& [id, channel] = *next++;
    if (busy.channels.contains(id) || is_held(id)) continue;
    const bool end_awaited = channel.pattern == Pattern::queue && channel.owes_end &&
                             channel.ended_senders != proto::Stream::unpack(channel.reported).ended;
    if (attended.contains(id) || end_awaited) {
      if (drained_.insert(id).second) changed_.insert(id);
    } else {
      drained_.erase(id);
      holdings_.forget(id);
      store_.edit_session().discarded += at_least_zero(channel.tally).discarded;
      store_.channels.erase(id);
    }
  }
}

void Channels::publish_endpoints(const std::set<ChannelId>& changed) const {
  std::map<ChannelId, std::uint32_t> receivers;
  for (const auto& [id, endpoint] : store_.endpoints) {
    if (endpoint.role == Role::receiver && !endpoint.tap) ++receivers[endpoint.channel];
  }
  for (const auto& [id, endpoint] : store_.endpoints) {
    if (!changed.contains(endpoint.channel)) continue;
    const ChannelRecord& channel = store_.channels.at(endpoint.channel);
    proto::EndpointSlot& slot = context_.control.endpoint(id);
    slot.senders.store(channel.senders.value_or(channel.pattern == Pattern::request ? 0 : 1), relaxed);
    slot.redeliver.store(channel.redeliver.value_or(0), relaxed);
    slot.lost_in_stream.store(channel.lost_receivers - channel.lost_before_stream, relaxed);
    slot.epoch.fetch_add(1);  // pairs with the acquire in Endpoint::has_changed
    // After the epoch, so that whoever acts on these counts also sees the links behind them.
    slot.receivers.store(receivers[endpoint.channel], proto::release);
    slot.lost_receivers.store(channel.lost_receivers, proto::release);
    const bool drained = at_end_.contains(id) ||
                         (channel.pattern != Pattern::broadcast && drained_.contains(endpoint.channel));
    slot.stream.store(proto::Stream{channel.ended_senders, channel.lost_senders, drained}.pack(),
                      proto::release);
    context_.wake(id);
  }
}

}  // namespace shmbroker::core
