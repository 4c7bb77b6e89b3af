#include "debt_audit.hpp"

namespace torture {

void DebtAudit::apply(const Record& record) {
  Account& account = accounts_[record.worker];
  const Delivery delivery{record.channel, record.name};
  switch (record.event) {
    case Event::receiving:
      account.receiving_from = record.channel;
      account.may_take = incurs_debt(record.worker, record.channel) ? record.value : 0;
      break;
    case Event::received:
      if (!incurs_debt(record.worker, record.channel)) break;
      account.debts[delivery] = false;
      --account.may_take;
      break;
    case Event::returned:
      account.may_take = 0;
      break;
    case Event::parting:
      if (const auto debt = account.debts.find(delivery); debt != account.debts.end()) debt->second = true;
      break;
    case Event::parted:
      account.debts.erase(delivery);
      break;
    case Event::leaving:
      if (!account.debts.empty()) replay_.fault(replay_.who(record.worker), " left with a debt");
      break;
    case Event::ticket:
      account.tickets.insert(delivery);
      break;
    case Event::counted: {
      Expected& expected = expected_.at(index_of(record.channel));
      compare("lost on " + title(record.channel), record.name, expected.lost);
      compare("redelivered on " + title(record.channel), record.value, expected.redelivered);
      expected.is_compared = true;
      break;
    }
    case Event::tallied:
      tally(record.name);
      break;
    default:
      break;
  }
}

/// The death of a lossy receiver counts as no loss.
bool DebtAudit::incurs_debt(WorkerId worker, Channel channel) const {
  return !replay_.life(worker).is_lossy || channel != replay_.life(worker).source;
}

DebtAudit::Estate DebtAudit::settle(WorkerId worker) {
  Account account = std::move(accounts_[worker]);
  accounts_.erase(worker);
  Estate estate;
  for (const auto& [delivery, is_parting] : account.debts) {
    const bool has_ticket = account.tickets.erase(delivery) != 0;
    if (is_parting) ++replay_.totals.killed_parting;
    if (has_ticket || !is_parting) estate.owed.push_back(delivery);
    if (!has_ticket && !is_parting) {
      replay_.fault(replay_.who(worker), " died owing message ", delivery.name, " of ",
                    title(delivery.channel), ", and no ticket says so");
    }
  }
  for (const Delivery delivery : account.tickets) {
    if (delivery.channel == account.receiving_from && estate.unrecorded.size() < account.may_take) {
      ++replay_.totals.killed_taking;
      estate.owed.push_back(delivery);
      estate.unrecorded.push_back(delivery);
    } else {
      replay_.fault(replay_.who(worker), " died with a ticket for message ", delivery.name, " of ",
                    title(delivery.channel), ", which it did not owe");
    }
  }
  return estate;
}

void DebtAudit::expect_count(WorkerId worker, Delivery delivery, bool is_redelivered) {
  Expected& expected = expected_.at(index_of(delivery.channel));
  (is_redelivered ? expected.redelivered : expected.lost).emplace_back(worker, delivery.name);
  ++(is_redelivered ? replay_.totals.redelivered : replay_.totals.lost.at(index_of(delivery.channel)));
}

void DebtAudit::compare(const std::string& what, std::uint32_t counted, const Debtors& named) {
  if (counted == named.size()) return;
  std::string list;
  for (const auto& [worker, name] : named)
    list += "; message " + std::to_string(name) + " with " + replay_.who(worker);
  replay_.fault("the daemon counts too ", counted < named.size() ? "few" : "many", " messages as ", what,
                ": ", counted, ", where the ledger names ", named.size(), list);
}

void DebtAudit::tally(std::uint32_t lost_in_session) {
  Debtors lost;
  bool lacks_channel = false;
  for (Expected& expected : expected_) {
    lost.insert(lost.end(), expected.lost.begin(), expected.lost.end());
    if (!expected.is_compared && expected.lost.size() + expected.redelivered.size() != 0)
      lacks_channel = true;
    expected = {};
  }
  compare("lost in the session", lost_in_session, lost);
  ++replay_.totals.tallies;
  if (lacks_channel) ++replay_.totals.tallies_without_channel;
}

}  // namespace torture
