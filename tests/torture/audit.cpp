#include "audit.hpp"

#include "block_audit.hpp"
#include "broadcast_audit.hpp"
#include "call_audit.hpp"
#include "debt_audit.hpp"
#include "queue_audit.hpp"

namespace torture {
namespace {

/// Hands each record to the audits of the patterns, and tells them what a death means for their messages.
class RoundAudit {
 public:
  RoundAudit(Name names, Totals& totals)
      : replay_(totals),
        raw_(replay_, Channel::raw, names),
        relayed_(replay_, Channel::relayed, names),
        watched_(replay_, Channel::watched, names),
        sampled_(replay_, Channel::sampled, names) {}

  void apply(Moment moment, const Record& record) {
    replay_.advance(moment, record);
    debts_.apply(record);
    raw_.apply(record);
    relayed_.apply(record);
    watched_.apply(record);
    sampled_.apply(record);
    calls_.apply(record);
    blocks_.apply(record);
    if (record.event == Event::killed) bury(record.worker);
  }

  std::vector<std::string> finish() {
    raw_.finish();
    relayed_.finish();
    blocks_.finish();
    return replay_.faults;
  }

 private:
  static std::vector<Name> names_from(Channel channel, const std::vector<Delivery>& deliveries) {
    std::vector<Name> names;
    for (const Delivery delivery : deliveries) {
      if (delivery.channel == channel) names.push_back(delivery.name);
    }
    return names;
  }

  void bury(WorkerId worker) {
    const DebtAudit::Estate estate = debts_.settle(worker);
    for (const Name name : names_from(Channel::raw, estate.unrecorded)) raw_.arrive(worker, name);
    for (const Name name : names_from(Channel::relayed, estate.unrecorded)) relayed_.arrive(worker, name);
    for (const Name name : names_from(Channel::calls, estate.unrecorded)) calls_.arrive(worker, name);
    watched_.arrive_all(worker, names_from(Channel::watched, estate.unrecorded));

    for (const Delivery delivery : estate.owed)
      debts_.expect_count(worker, delivery, delivery.channel == Channel::raw && raw_.orphan(delivery.name));
    relayed_.kill_forwarder(worker, names_from(Channel::raw, estate.owed));
    watched_.end_subscription(worker, link_capacity);
    sampled_.end_subscription(worker, link_capacity);
  }

  Replay replay_;
  DebtAudit debts_{replay_};
  QueueAudit raw_;
  QueueAudit relayed_;
  BroadcastAudit watched_;
  BroadcastAudit sampled_;
  CallAudit calls_{replay_};
  BlockAudit blocks_{replay_};
};

}  // namespace

std::vector<std::string> audit(const Ledger& ledger, Totals& totals) {
  RoundAudit round(ledger.next_name, totals);
  for (Moment moment = 0; moment < ledger.size(); ++moment) {
    if (const Record* record = ledger.at(moment)) round.apply(moment, *record);
  }
  return round.finish();
}

void print(std::ostream& out, const Totals& totals) {
  out << totals.consumed << " messages came through both queues once and intact, " << totals.overtaken
      << " times one from another receiver's link after a newer one\nheld by named killed workers, and "
         "counted: "
      << totals.redelivered << " redelivered; lost";
  for (const Channel channel : {Channel::raw, Channel::relayed, Channel::watched, Channel::calls})
    out << ' ' << totals.lost.at(index_of(channel)) << " on " << title(channel)
        << (channel == Channel::calls ? "" : ",");
  out << '\n'
      << "tickets decided on " << totals.killed_taking << " messages that a killed worker was taking, and "
      << totals.killed_parting << " that it was giving up\n"
      << totals.tallies << " times the daemon's counts equalled the ledger's, "
      << totals.tallies_without_channel << " of them only for the session because a channel had ended\n"
      << totals.broadcast_receipts << " broadcast messages received and " << totals.missed << " missed, "
      << totals.replies << " replies\n"
      << totals.blocks << " blocks reported once, and " << totals.blocks_in_doubt
      << " went with a creator that was making them or polling\n";
}

}  // namespace torture
