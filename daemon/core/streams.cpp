// The part of Channels that removes finished links, and tells endpoints when their stream has ended.
#include "core/channels.hpp"

namespace shmbroker::core {

using proto::relaxed;
using proto::Role;

/// Each session keeps the ends of so many dormant channels, outside its user's quota.
constexpr std::size_t most_dormant = 8192;
/// For a lossy receiver whose links end while their senders go on, or that is a side tap.
constexpr std::size_t most_ended_backlogs = 16;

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
  if (link.is_keeper) {
    unsettled_channels_.insert(link.channel);
    return;
  }
  const bool deserted =
      link.receiver == nobody && (link.deserted || channel.pattern == Pattern::broadcast || link.every != 0 ||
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
    return;
  }
  const bool is_left = Links::withdraw(context_.control.link_ends(id).receiver) && turn_visitors_away(id);
  if (is_left && link.sender == nobody) return remove_link(id, allowance);
  // Under `redeliver` its receiver may still die with the last message. It lets go when it comes back for
  // more.
  if ((is_left || !link.is_main() || channel.redeliver.value_or(0) == 0) && spent_.insert(id).second)
    unsettled_channels_.insert(link.channel);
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
  const proto::LinkSlot& slot = context_.control.link(id);
  const EndpointId receiver = store_.links.at(id).receiver;
  if (const std::uint64_t skipped = slot.skipped.load() - slot.skipped_known.load();
      skipped != 0 && receiver != nobody) {
    store_.endpoints.edit(receiver).missed += skipped;
    unpublished_endpoints_.insert(receiver);
  }
  unsettled_channels_.insert(store_.links.at(id).channel);
  spent_.erase(id);
  links_.remove(id);
  allowance.removals -= std::min<std::size_t>(allowance.removals, 1);
}

/// Senders may come and go for days while a lossy receiver is frozen, so only the newest of them keep their
/// backlogs. The links of the others go too, unless one of their ends still has them.
void Channels::drop_older_backlogs(EndpointId receiver, Allowance& allowance) {
  if (!allowance.trimmed.insert(receiver).second) return;
  std::vector<LinkId> ended = store_.links.with(By::receiver, receiver);
  std::erase_if(ended, [&](LinkId id) {
    return store_.links.at(id).writer != nobody || links_.journal(id).is_drained();
  });
  const EndpointRecord& endpoint = store_.endpoints.at(receiver);
  const bool has_marks = store_.channels.at(endpoint.channel).eras.latest() != 0;
  const std::size_t kept = has_marks || endpoint.is_side_tap() ? most_ended_backlogs : 1;
  std::ranges::sort(ended, {}, [&](LinkId id) { return store_.links.at(id).serial; });
  ended.resize(ended.size() - std::min(ended.size(), kept));
  for (const LinkId id : ended) {
    links_.discard_queue(id, allowance.discards);
    if (store_.links.at(id).sender != nobody || !Links::withdraw(context_.control.link_ends(id).receiver) ||
        links_.journal(id).is_drained())
      continue;
    store_.endpoints.edit(receiver).missed += links_.journal(id).find_head();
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
  if (has_own_copies(endpoint, store_.channels.at(endpoint.channel)))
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
      record.ended_senders == proto::Stream::unpack(record.reported).ended) {
    record.ended_senders += record.senders.value_or(1);
    record.stream_start = proto::Stream{record.ended_senders, record.lost_senders}.pack();
  }
}

void Channels::settle_stream(ChannelId id) {
  if (store_.channels.find(id) == nullptr) return;
  const ChannelRecord& channel = store_.channels.at(id);
  settle_marks(id);
  if (channel.retain) settle_keepers(id, *channel.retain);
  const bool is_busy = store_.links.has_any_but(spent_, By::channel, id);
  const bool is_holding = !is_busy && is_held(id);
  const std::optional<Holdings::Finding> finding = is_holding ? holdings_.of(id) : std::nullopt;
  for (const EndpointId receiver : readers(id)) {
    if (is_at_end(receiver, finding ? &*finding : nullptr) && at_end_.insert(receiver).second)
      unpublished_endpoints_.insert(receiver);
  }
  if (is_holding) unsettled_channels_.insert(id);  // for the next finding
  if (is_busy || is_holding) return;

  if (drained_.insert(id).second) unpublished_roles_.emplace(id, Role::receiver);
  if (has_members(id, Role::sender) || has_members(id, Role::receiver) ||
      store_.links.count(By::channel, id) + store_.links.count(By::keeper_of, id) != 0)
    return;
  const bool is_tapped = store_.endpoints.count(By::side_of, id) + store_.links.count(By::side_of, id) != 0;
  if (channel.pattern != Pattern::queue || !channel.owes_end ||
      channel.ended_senders == proto::Stream::unpack(channel.reported).ended)
    return is_tapped ? vacate_channel(id) : remove_channel(id);
  if (is_tapped) return;
  if (channel.gauge != 0) gauges_.remove({std::exchange(store_.channels.edit(id).gauge, 0), 1});
  dormant_.insert(id);
  if (dormant_.size() > most_dormant) remove_channel(*dormant_.begin());
}

/// Each sender retains for itself, so with several the daemon drops what is too old for the channel.
void Channels::settle_keepers(ChannelId id, std::size_t count) {
  for (const LinkId empty : links_.trim_keepers(id, count)) {
    if (store_.links.at(empty).writer == nobody) links_.remove(empty);
  }
}

/// In place of its removal: the next senders and receivers must not notice that a tap has stayed.
void Channels::vacate_channel(ChannelId id) {
  if (store_.channels.at(id).is_vacant) return;
  ChannelRecord& channel = store_.channels.edit(id);
  channel.is_vacant = channel.owes_end = true;
  channel.reported = channel.stream_start = proto::Stream{channel.ended_senders, channel.lost_senders}.pack();
  channel.eras.passed = channel.eras.ripe = channel.eras.complete = channel.eras.latest();
  settle_marks(id);
}

void Channels::give_gauge(ChannelRecord& channel) {
  const std::uint64_t vacancy = gauges_.first_outside(1);
  if (channel.gauge != 0 || vacancy > proto::max_gauges) return;
  gauges_.add({vacancy, 1});
  channel.gauge = static_cast<std::uint32_t>(vacancy);
  proto::Gauge& gauge = context_.control.gauge(channel.gauge - 1);
  gauge.period.store(0, relaxed);
  for (proto::Word64& weight : gauge.buckets) weight.store(0, relaxed);
}

void Channels::remove_channel(ChannelId id) {
  if (const std::uint32_t gauge = store_.channels.at(id).gauge; gauge != 0) gauges_.remove({gauge, 1});
  drained_.erase(id);
  dormant_.erase(id);
  holdings_.forget(id);
  returned_.erase(id);
  by_name_.erase(store_.channels.at(id).name);
  store_.edit_session().discarded += at_least_zero(store_.channels.at(id).tally).discarded;
  store_.channels.erase(id);
}

void Channels::publish_endpoints(const std::set<EndpointId>& ids) const {
  struct Members {
    std::uint32_t counted = 0;  // of the receivers
    std::uint32_t balancing = 0;
    std::uint32_t old_senders = 0;
    std::uint64_t oldest_era = 0;
  };
  std::map<ChannelId, Members> all;
  for (const EndpointId id : ids) {
    const EndpointRecord* const found = store_.endpoints.find(id);
    if (found == nullptr || found->channel == 0) continue;
    const EndpointRecord& endpoint = *found;
    const ChannelRecord& channel = store_.channels.at(endpoint.channel);
    const bool is_new = !all.contains(endpoint.channel);
    Members& there = all[endpoint.channel];
    if (is_new) {
      for (const EndpointId one : members(endpoint.channel, Role::receiver)) {
        there.counted += store_.endpoints.at(one).tap ? 0U : 1U;
        there.balancing += store_.endpoints.at(one).balances ? 1U : 0U;
      }
      there.old_senders = count_old_senders(endpoint.channel);
      there.oldest_era = oldest_era_in_use(endpoint.channel);
    }
    proto::EndpointSlot& slot = context_.control.endpoint(id);
    slot.senders.store(channel.senders.value_or(channel.pattern == Pattern::request ? 0 : 1), relaxed);
    slot.redeliver.store(channel.redeliver.value_or(0), relaxed);
    slot.lost_in_stream.store(channel.lost_receivers - channel.lost_before_stream, relaxed);
    slot.rivals.store(endpoint.balances ? there.balancing - 1 : 0, relaxed);
    slot.missed.store(endpoint.missed, relaxed);
    std::uint64_t returned = 0;
    if (const auto links = returned_.find(endpoint.channel); links != returned_.end()) {
      for (const auto& [link, count] : links->second) returned += count;
    }
    slot.returned.store(returned, relaxed);
    slot.open_senders.store(
        static_cast<std::uint32_t>(store_.endpoints.count(By::sends_on, endpoint.channel)), relaxed);
    slot.old_senders.store(there.old_senders, relaxed);
    slot.gauge.store(channel.gauge, relaxed);
    slot.complete_era.store(channel.eras.complete, relaxed);
    slot.due_mark.store(endpoint.due_mark, relaxed);
    slot.due_era.store(endpoint.due_era, proto::release);
    slot.may_mark.store(endpoint.era < there.oldest_era + proto::max_marks ? 1 : 0, relaxed);
    slot.marks_taken.store(endpoint.marks_taken, proto::release);  // after the links, for OutLinks::refresh
    slot.epoch.fetch_add(1);  // pairs with the acquire in Endpoint::has_changed
    // After the epoch, so that whoever acts on these counts also sees the links behind them.
    slot.receivers.store(there.counted, proto::release);
    slot.lost_receivers.store(channel.lost_receivers, proto::release);
    const bool drained =
        at_end_.contains(id) || (!has_own_copies(endpoint, channel) && drained_.contains(endpoint.channel));
    slot.stream.store(proto::Stream{channel.ended_senders, channel.lost_senders, drained}.pack(),
                      proto::release);
    context_.wake(id);
  }
}

}  // namespace shmbroker::core
