#include "broadcast_audit.hpp"

#include <algorithm>
#include <utility>

namespace torture {

void BroadcastAudit::apply(const Record& record) {
  if (record.event == Event::leaving) end_subscription(record.worker, link_capacity);
  while (record.event == Event::drained && !subscriptions_.empty())
    end_subscription(subscriptions_.begin()->first, 0);
  if (record.channel != channel_) return;
  switch (record.event) {
    case Event::opened:
      subscriptions_[record.worker] = {};
      break;
    case Event::sending:
      places_.at(record.name) = {record.worker, sends_[record.worker].size()};
      sends_[record.worker].push_back({record.name, replay_.now()});
      break;
    case Event::sent:
      sends_.at(record.worker).back().ended = replay_.now();
      break;
    case Event::received:
      if (record.value != 0) replay_.fault("the broadcast message ", record.name, " has redeliveries");
      arrive(record.worker, record.name);
      break;
    case Event::missed:
      check_missed(record.worker, record.value);
      break;
    default:
      break;
  }
}

BroadcastAudit::Start BroadcastAudit::start_of(WorkerId receiver, WorkerId sender) const {
  const Life& life = replay_.life(receiver);
  const std::vector<Send>& sends = sends_.at(sender);
  return {static_cast<std::size_t>(std::ranges::lower_bound(sends, life.opening, {}, &Send::ended) -
                                   sends.begin()),
          static_cast<std::size_t>(std::ranges::lower_bound(sends, life.opened, {}, &Send::began) -
                                   sends.begin())};
}

void BroadcastAudit::arrive_all(WorkerId receiver, std::vector<Name> names) {
  std::ranges::sort(names, {}, [&](Name name) { return places_.at(name).rank; });
  for (const Name name : names) arrive(receiver, name);
}

void BroadcastAudit::arrive(WorkerId receiver, Name name) {
  const auto [sender, rank] = places_.at(name);
  if (sender == 0)
    return replay_.fault("message ", name, " came to ", replay_.who(receiver),
                         ", and nobody had broadcast it");
  Subscription& subscription = subscriptions_[receiver];
  const auto [next, is_first] = subscription.next_rank.try_emplace(sender);
  const Start expected = is_first ? start_of(receiver, sender) : Start{next->second, next->second};
  if (rank < expected.earliest) {
    replay_.fault("message ", name, " of ", replay_.who(sender), " came to ", replay_.who(receiver),
                  is_first ? ", which subscribed after it was sent" : " twice or out of order");
  }
  if (rank > expected.latest) {
    subscription.skipped += rank - expected.latest;
    if (!replay_.life(receiver).is_lossy) report_gap(receiver, sender, expected.latest);
  }
  next->second = rank + 1;
  ++subscription.received;
  ++replay_.totals.broadcast_receipts;
}

void BroadcastAudit::check_missed(WorkerId receiver, std::size_t missed) {
  Subscription& subscription = subscriptions_[receiver];
  bool balances = missed >= subscription.skipped && missed >= subscription.missed;
  if (channel_ == Channel::sampled && !subscription.next_rank.empty()) {
    // Each message from its first rank to its latest was either received or missed.
    const auto [sender, next] = *subscription.next_rank.begin();
    const std::size_t first = next - subscription.received - missed;
    const Start start = start_of(receiver, sender);
    balances = balances && first >= start.earliest && first <= start.latest &&
               first == subscription.first_rank.value_or(first);
    if (balances) subscription.first_rank = first;
  }
  // Once is enough: every later count carries the same error.
  if (!balances && !std::exchange(subscription.is_unbalanced, true)) {
    replay_.fault("missed() does not balance: ", replay_.who(receiver), " is told ", missed, " after ",
                  subscription.received, " messages with gaps of ", subscription.skipped);
  }
  subscription.missed = missed;
}

void BroadcastAudit::end_subscription(WorkerId receiver, std::size_t queued) {
  const auto found = subscriptions_.find(receiver);
  if (found == subscriptions_.end()) return;
  const Subscription& subscription = found->second;
  std::size_t most_offered = 0;
  for (const auto& [sender, sends] : sends_) {
    const Start start = start_of(receiver, sender);
    most_offered += sends.size() - start.earliest;
    const auto next = subscription.next_rank.find(sender);
    const std::size_t awaited = next == subscription.next_rank.end() ? start.latest : next->second;
    // A send that has not returned may have reached only some receivers.
    const std::size_t returned = sends.size() - (sends.back().ended == not_yet ? 1 : 0);
    if (!replay_.life(receiver).is_lossy && returned > awaited + queued)
      report_gap(receiver, sender, awaited);
  }
  if (subscription.received + subscription.missed > most_offered) {
    replay_.fault("missed() does not balance: ", replay_.who(receiver), " got ", subscription.received,
                  " messages and missed ", subscription.missed, ", of at most ", most_offered);
  }
  replay_.totals.missed += subscription.missed;
  subscriptions_.erase(found);
}

void BroadcastAudit::report_gap(WorkerId receiver, WorkerId sender, std::size_t rank) {
  replay_.fault("a gap in a broadcast: ", replay_.who(receiver), " is lossless, and did not get message ",
                sends_.at(sender).at(rank).name, " of ", replay_.who(sender));
}

}  // namespace torture
