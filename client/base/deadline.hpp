#pragma once

#include <shmbroker/result.hpp>

#include "os/fd.hpp"

namespace shmbroker::detail {

using os::Clock;

/// A time-out that starts at the first wait, so that a call which does not wait never reads the clock.
class Deadline {
 public:
  explicit Deadline(Timeout timeout) : span_(timeout.span()) {}
  explicit Deadline(Clock::time_point time) : span_(1), time_(time) {}

  [[nodiscard]] bool is_immediate() const { return span_.count() == 0; }

  Clock::time_point time() {
    if (time_ == unset)
      time_ = span_ == Timeout::never().span() ? Clock::time_point::max() : Clock::now() + span_;
    return time_;
  }

 private:
  static constexpr Clock::time_point unset = Clock::time_point::min();

  std::chrono::nanoseconds span_;
  Clock::time_point time_ = unset;
};

}  // namespace shmbroker::detail
