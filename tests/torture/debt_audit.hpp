// The audit of what killed workers owed, against what the daemon counts.
//
// A worker owes a received message until it has sent it on or acknowledged it, or has no piece of it left.
// The ledger says what it owes.
// Its tickets decide only about the call that it was killed in: whether a message that it was giving up had
// gone, and which messages a receive had already taken. They must agree with the ledger about all the rest.
#pragma once

#include <array>
#include <map>
#include <set>
#include <vector>

#include "replay.hpp"

namespace torture {

class DebtAudit {
 public:
  explicit DebtAudit(Replay& replay) : replay_(replay) {}

  struct Estate {
    std::vector<Delivery> owed;
    std::vector<Delivery> unrecorded;  // those of `owed` that its last call took
  };

  void apply(const Record& record);
  /// For a worker that has just been killed.
  Estate settle(WorkerId worker);
  /// The daemon is to count this message, which that worker owed.
  void expect_count(WorkerId worker, Delivery delivery, bool is_redelivered);

 private:
  struct Account {
    std::map<Delivery, bool> debts;  // true while a call that ends the debt is under way
    Channel receiving_from{};
    std::uint32_t may_take = 0;  // how many more messages the receive that is under way may have taken
    std::set<Delivery> tickets;
  };
  using Debtors = std::vector<std::pair<WorkerId, Name>>;
  /// Since the last tally.
  struct Expected {
    Debtors lost;
    Debtors redelivered;
    bool is_compared = false;
  };

  [[nodiscard]] bool incurs_debt(WorkerId worker, Channel channel) const;
  void compare(const std::string& what, std::uint32_t counted, const Debtors& named);
  void tally(std::uint32_t lost_in_session);

  Replay& replay_;
  std::map<WorkerId, Account> accounts_;
  std::array<Expected, channel_names.size()> expected_{};
};

}  // namespace torture
