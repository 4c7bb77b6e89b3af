// Decides which debts of dead clients are still open. proto/debts.hpp says what a debt and a piece are.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "core/context.hpp"
#include "proto/debts.hpp"

namespace shmbroker::core {

class Debts {
 public:
  struct Verdict {
    std::vector<TicketId> open;   // each stands for a received message
    std::vector<TicketId> spent;  // the other debts, and all pieces
    /// Received messages that lie as parts in a shared message, and so can only be counted.
    std::map<std::pair<ClientId, ChannelId>, std::uint64_t> bundled;
  };

  explicit Debts(proto::Control control) : control_(control) {}

  // For tickets that a dead client holds. One may be noted twice.
  void note_debt(TicketId id) { debts_.insert(id); }
  void note_piece(TicketId id) { pieces_.insert(id); }

  /// Once all are noted. It changes no ticket, and forgets them all.
  Verdict decide();

 private:
  proto::Control control_;
  std::set<TicketId> debts_;
  std::set<TicketId> pieces_;
};

}  // namespace shmbroker::core
