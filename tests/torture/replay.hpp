// What all parts of the audit know while it goes through the ledger: the time, who lives, and what is wrong.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

#include "ledger.hpp"

namespace torture {

constexpr Moment not_yet = std::numeric_limits<Moment>::max();

/// What the audits of all rounds have seen. It shows whether a run has reached the cases that it is for.
struct Totals {
  std::uint64_t consumed = 0;
  std::array<std::uint64_t, channel_names.size()> lost{};
  std::uint64_t redelivered = 0;
  std::uint64_t killed_parting = 0;  // messages whose worker was killed in the call that gave them up
  std::uint64_t killed_taking = 0;   // or in the call that took them
  std::uint64_t tallies = 0;
  std::uint64_t tallies_without_channel = 0;  // a channel with losses had ended, and its counts with it
  std::uint64_t overtaken = 0;                // messages from another's link that came after newer ones
  std::uint64_t broadcast_receipts = 0;
  std::uint64_t missed = 0;
  std::uint64_t replies = 0;
  std::uint64_t blocks = 0;
  std::uint64_t blocks_in_doubt = 0;  // their creator was killed while it made them or polled for them
};

struct Life {
  Role role{};
  bool is_first = false;  // of the two workers that have this role
  Channel source{};       // of its receiver
  bool is_lossy = false;
  bool balances = false;
  Moment opening = not_yet;  // of its receiver
  Moment opened = not_yet;
  Moment call_began = 0;  // its latest receive
  Moment departed = not_yet;
};

class Replay {
 public:
  explicit Replay(Totals& sums) : totals(sums) {}

  /// Follows the lives of the workers. Every record comes here first.
  void advance(Moment moment, const Record& record);

  [[nodiscard]] Moment now() const { return now_; }
  [[nodiscard]] const Life& life(WorkerId id) const { return lives_.at(id); }
  [[nodiscard]] std::string who(WorkerId id) const { return title(life(id).role, id); }

  /// Whether the daemon may have passed on a departed receiver's links at some time since `moment`.
  [[nodiscard]] bool had_handover(Channel channel, Moment moment) const;
  /// Whether the channel may have been without a receiver at some time since `moment`.
  [[nodiscard]] bool was_deserted(Channel channel, Moment moment) const;

  template <class... Pieces>
  void fault(const Pieces&... pieces) {
    std::ostringstream text;
    (text << ... << pieces);
    faults.push_back(text.str());
  }

  Totals& totals;
  std::vector<std::string> faults;

 private:
  struct Receivers {
    int open = 0;
    int departing = 0;  // they have left or died, and the daemon may not have cleaned up yet
    Moment last_gone = 0;
    Moment deserted_until = 0;
  };

  Moment now_ = 0;
  std::vector<Life> lives_{1};
  std::array<Receivers, channel_names.size()> receivers_{};
};

}  // namespace torture
