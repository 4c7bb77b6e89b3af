// The audit of one broadcast. From each sender, a lossless receiver gets every message since it subscribed,
// and a lossy one gets some of them in order and is told how many it missed.
//
// A subscription starts at some time during the call that opens the receiver. So a message that was sent
// during that call may be its first, and one that was sent after it must reach it.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "replay.hpp"

namespace torture {

class BroadcastAudit {
 public:
  BroadcastAudit(Replay& replay, Channel channel, Name names)
      : replay_(replay), channel_(channel), places_(names) {}

  void apply(const Record& record);
  /// For messages that a receiver had taken, and not yet recorded, when it was killed. Their order is
  /// unknown.
  void arrive_all(WorkerId receiver, std::vector<Name> names);
  /// Checks what a receiver has not got. Up to `queued` messages of each sender may still wait for it.
  void end_subscription(WorkerId receiver, std::size_t queued);

 private:
  struct Send {
    Name name = 0;
    Moment began = 0;
    Moment ended = not_yet;
  };
  /// A message is the `rank`th of its sender, from 0.
  struct Place {
    WorkerId sender = 0;
    std::size_t rank = 0;
  };
  /// The ranks that a subscription to one sender may have started at.
  struct Start {
    std::size_t earliest = 0;
    std::size_t latest = 0;
  };
  struct Subscription {
    std::map<WorkerId, std::size_t> next_rank;  // of each sender that it has a message from
    std::size_t received = 0;
    std::size_t skipped = 0;                // the messages that it has certainly passed over
    std::size_t missed = 0;                 // as it was last told
    std::optional<std::size_t> first_rank;  // with a single sender, missed() reveals where it started
    bool is_unbalanced = false;
  };

  [[nodiscard]] Start start_of(WorkerId receiver, WorkerId sender) const;
  void arrive(WorkerId receiver, Name name);
  void check_missed(WorkerId receiver, std::size_t missed);
  void report_gap(WorkerId receiver, WorkerId sender, std::size_t rank);

  Replay& replay_;
  Channel channel_;
  std::vector<Place> places_;  // by name
  std::map<WorkerId, std::vector<Send>> sends_;
  std::map<WorkerId, Subscription> subscriptions_;
};

}  // namespace torture
