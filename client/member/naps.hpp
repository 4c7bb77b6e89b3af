// When a real-time thread that was told to spin takes a short sleep, which a message ends at once.
//
// Nothing else runs on its core while it spins. If its peer, the daemon or libzmq's thread has only that
// core, it would wait for ever. So it naps after each millisecond. A nap that brought a message suggests such
// a peer, and the next wait then starts with one.
#pragma once

#include <optional>

#include "client/base/deadline.hpp"
#include "os/thread.hpp"

namespace shmbroker::detail {

class Naps {
 public:
  static constexpr std::chrono::microseconds length{200};

  void begin_wait() { next_.reset(); }

  bool is_due(Clock::time_point now) {
    if (!next_) next_ = has_paid_ ? now : now + interval;
    if (now < *next_) return false;
    next_ = now + length + interval;
    return has_paid_ = os::is_real_time();
  }

  void note_vain() { has_paid_ = false; }

 private:
  static constexpr std::chrono::milliseconds interval{1};

  std::optional<Clock::time_point> next_;
  bool has_paid_ = false;
};

}  // namespace shmbroker::detail
