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

void Channels::update_streams(const Busy& busy) {
  std::set<ChannelId> attended;
  for (const auto& [id, endpoint] : store_.endpoints) {
    attended.insert(endpoint.channel);
    if (endpoint.role == Role::receiver &&
        store_.channels.at(endpoint.channel).pattern == Pattern::broadcast && !busy.receivers.contains(id) &&
        drained_subscribers_.insert(id).second) {
      changed_.insert(endpoint.channel);
    }
  }
  for (auto next = store_.channels.begin(); next != store_.channels.end();) {
    const auto& [id, channel] = *next++;
    if (busy.channels.contains(id)) continue;
    const bool end_awaited = channel.pattern == Pattern::queue && channel.owes_end &&
                             channel.ended_senders != proto::Stream::unpack(channel.reported).ended;
    if (attended.contains(id) || end_awaited) {
      if (drained_.insert(id).second) changed_.insert(id);
    } else {
      drained_.erase(id);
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
    const bool drained = channel.pattern == Pattern::broadcast ? drained_subscribers_.contains(id)
                                                               : drained_.contains(endpoint.channel);
    slot.stream.store(proto::Stream{channel.ended_senders, channel.lost_senders, drained}.pack(),
                      proto::release);
    context_.wake(id);
  }
}

}  // namespace shmbroker::core
