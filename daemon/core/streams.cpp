// The part of Channels that removes finished links, and tells endpoints when their stream has ended.
#include "core/channels.hpp"

namespace shmbroker::core {

using proto::relaxed;
using proto::Role;

/// Each session keeps the ends of so many dormant channels, outside its user's quota.
constexpr std::size_t most_dormant = 8192;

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

void Channels::settle_link(LinkId id, Allowance& allowance) {
  if (store_.links.find(id) == nullptr) return;
  const LinkRecord& link = store_.links.at(id);
  const ChannelRecord& channel = store_.channels.at(link.channel);
  const bool deserted =
      link.receiver == nobody && (channel.pattern == Pattern::broadcast ||
                                  (channel.pattern == Pattern::request && link.sender == nobody));
  if (deserted && !link.deserted) {
    store_.links.edit(id).deserted = links_.journal(id).slot().tail.load();
    store_.commit();  // from here on, what the tail passes counts as discarded
  }
  if (link.redelivers) note_returned(id, links_.count_queued(id));
  // Its sender may add to a deserted link without a word.
  if (deserted || allowance.removals == 0) unsettled_links_.insert(id);
  const bool emptied = deserted && links_.discard_queue(id, allowance.discards);
  if (allowance.removals == 0 || link.writer != nobody) return;
  if (!(deserted ? emptied : links_.journal(id).is_drained())) {
    if (link.lossy && !deserted) drop_older_backlogs(link.receiver, allowance);
  } else if (Links::withdraw(context_.control.link_ends(id).receiver) && turn_visitors_away(id)) {
    remove_link(id, allowance);
  } else if (channel.redeliver.value_or(0) == 0 && spent_.insert(id).second) {
    // Under `redeliver` its receiver may still die with the last message. It lets go when it comes back for
    // more.
    unsettled_channels_.insert(link.channel);
  }
}

/// For a link that is drained. False while a receiver is still on it, which reports when it leaves.
bool Channels::turn_visitors_away(LinkId id) {
  context_.control.link(id).open.store(0, relaxed);
  proto::fence();  // pairs with the one in Visitor::move_to
  const auto is_visiting = [&](EndpointId receiver) {
    return store_.endpoints.at(receiver).balances &&
           context_.control.endpoint(receiver).visiting.load(proto::acquire) == id + 1;
  };
  return std::ranges::none_of(members(store_.links.at(id).channel, Role::receiver), is_visiting);
}

/// Redelivered messages hold the senders back, or each death of a receiver would add what it had taken.
void Channels::note_returned(LinkId id, std::uint64_t count) {
  const ChannelId channel = store_.links.at(id).channel;
  if (std::exchange(returned_[channel][id], count) != count)
    unpublished_roles_.emplace(channel, Role::sender);
}

void Channels::remove_link(LinkId id, Allowance& allowance) {
  if (store_.links.at(id).redelivers) {
    note_returned(id, 0);
    returned_[store_.links.at(id).channel].erase(id);
  }
  unsettled_channels_.insert(store_.links.at(id).channel);
  spent_.erase(id);
  links_.remove(id);
  allowance.removals -= std::min<std::size_t>(allowance.removals, 1);
}

/// Senders may come and go for days while a lossy receiver is frozen, so only the newest of them keeps its
/// backlog. The links of the others go too, unless the receiver has taken them up.
void Channels::drop_older_backlogs(EndpointId receiver, Allowance& allowance) {
  if (!allowance.trimmed.insert(receiver).second) return;
  std::vector<LinkId> ended = store_.links.with(By::receiver, receiver);
  std::erase_if(ended, [&](LinkId id) {
    return store_.links.at(id).writer != nobody || links_.journal(id).is_drained();
  });
  if (ended.empty()) return;
  ended.erase(std::ranges::max_element(ended, {}, [&](LinkId id) { return store_.links.at(id).serial; }));
  for (const LinkId id : ended) {
    links_.discard_queue(id, allowance.discards);
    if (!Links::withdraw(context_.control.link_ends(id).receiver) || links_.journal(id).is_drained())
      continue;
    store_.endpoints.edit(receiver).missed += links_.tally(id).addressed;
    unpublished_endpoints_.insert(receiver);
    remove_link(id, allowance);
  }
}

/// For a channel with no link left: whether a death could still bring a message back to it.
bool Channels::is_held(ChannelId channel) {
  const ChannelRecord& record = store_.channels.at(channel);
  if (record.redeliver.value_or(0) == 0 || record.ended_senders == 0) return false;
  const auto& finding = holdings_.of(channel);
  return !finding || !finding->holders.empty();
}

/// Whether the stream ends for this receiver ahead of the channel as a whole. `holding` is null unless only
/// held messages keep the channel open.
bool Channels::is_at_end(EndpointId receiver, const Holdings::Finding* holding) const {
  const EndpointRecord& endpoint = store_.endpoints.at(receiver);
  if (store_.channels.at(endpoint.channel).pattern == Pattern::broadcast)
    return !store_.links.has_any_but(spent_, By::receiver, receiver);
  // What its own client holds cannot come back to it. Several holders may each be waiting for the end before
  // they let go, so they get it together once they stand still.
  return holding != nullptr && holding->holders.contains(endpoint.client) &&
         (holding->holders.size() == 1 || holding->stands_still);
}

/// Messages are coming back. If the end has been reported already, another follows them.
void Channels::reopen_stream(ChannelId channel) {
  drained_.erase(channel);
  holdings_.forget(channel);
  for (const EndpointId receiver : members(channel, Role::receiver)) at_end_.erase(receiver);
  note_reported_ends(channel);
  ChannelRecord& record = store_.channels.edit(channel);
  if (!has_members(channel, Role::sender) &&
      record.ended_senders == proto::Stream::unpack(record.reported).ended)
    record.ended_senders += record.senders.value_or(1);
}

void Channels::settle_stream(ChannelId id) {
  if (store_.channels.find(id) == nullptr) return;
  const ChannelRecord& channel = store_.channels.at(id);
  const bool is_busy = store_.links.has_any_but(spent_, By::channel, id);
  const bool is_holding = !is_busy && is_held(id);
  const std::optional<Holdings::Finding> finding = is_holding ? holdings_.of(id) : std::nullopt;
  for (const EndpointId receiver : members(id, Role::receiver)) {
    if (is_at_end(receiver, finding ? &*finding : nullptr) && at_end_.insert(receiver).second)
      unpublished_endpoints_.insert(receiver);
  }
  if (is_holding) unsettled_channels_.insert(id);  // for the next finding
  if (is_busy || is_holding) return;

  if (drained_.insert(id).second) unpublished_roles_.emplace(id, Role::receiver);
  if (has_members(id, Role::sender) || has_members(id, Role::receiver) ||
      store_.links.count(By::channel, id) != 0)
    return;
  if (channel.pattern != Pattern::queue || !channel.owes_end ||
      channel.ended_senders == proto::Stream::unpack(channel.reported).ended)
    return remove_channel(id);
  dormant_.insert(id);
  if (dormant_.size() > most_dormant) remove_channel(*dormant_.begin());
}

void Channels::remove_channel(ChannelId id) {
  drained_.erase(id);
  dormant_.erase(id);
  holdings_.forget(id);
  returned_.erase(id);
  by_name_.erase(store_.channels.at(id).name);
  store_.edit_session().discarded += at_least_zero(store_.channels.at(id).tally).discarded;
  store_.channels.erase(id);
}

void Channels::publish_endpoints(const std::set<EndpointId>& ids) const {
  struct Receivers {
    std::uint32_t counted = 0;
    std::uint32_t balancing = 0;
  };
  std::map<ChannelId, Receivers> receivers;
  for (const EndpointId id : ids) {
    const EndpointRecord* const found = store_.endpoints.find(id);
    if (found == nullptr || found->channel == 0) continue;
    const EndpointRecord& endpoint = *found;
    const ChannelRecord& channel = store_.channels.at(endpoint.channel);
    if (const auto [count, is_new] = receivers.try_emplace(endpoint.channel); is_new) {
      for (const EndpointId one : members(endpoint.channel, Role::receiver)) {
        count->second.counted += store_.endpoints.at(one).tap ? 0U : 1U;
        count->second.balancing += store_.endpoints.at(one).balances ? 1U : 0U;
      }
    }
    proto::EndpointSlot& slot = context_.control.endpoint(id);
    slot.senders.store(channel.senders.value_or(channel.pattern == Pattern::request ? 0 : 1), relaxed);
    slot.redeliver.store(channel.redeliver.value_or(0), relaxed);
    slot.lost_in_stream.store(channel.lost_receivers - channel.lost_before_stream, relaxed);
    slot.rivals.store(endpoint.balances ? receivers[endpoint.channel].balancing - 1 : 0, relaxed);
    slot.missed.store(endpoint.missed, relaxed);
    std::uint64_t returned = 0;
    if (const auto links = returned_.find(endpoint.channel); links != returned_.end()) {
      for (const auto& [link, count] : links->second) returned += count;
    }
    slot.returned.store(returned, relaxed);
    slot.epoch.fetch_add(1);  // pairs with the acquire in Endpoint::has_changed
    // After the epoch, so that whoever acts on these counts also sees the links behind them.
    slot.receivers.store(receivers[endpoint.channel].counted, proto::release);
    slot.lost_receivers.store(channel.lost_receivers, proto::release);
    const bool drained = at_end_.contains(id) ||
                         (channel.pattern != Pattern::broadcast && drained_.contains(endpoint.channel));
    slot.stream.store(proto::Stream{channel.ended_senders, channel.lost_senders, drained}.pack(),
                      proto::release);
    context_.wake(id);
  }
}

}  // namespace shmbroker::core
