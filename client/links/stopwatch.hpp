// Which messages of a link carry the time of their send. A slow stream times each one. A fast one times about
// one in 100 µs, since a look at the clock costs more than a whole send.
#pragma once

#include <algorithm>
#include <bit>

#include "client/base/deadline.hpp"
#include "proto/journal.hpp"

namespace shmbroker::detail {

inline std::uint64_t nanoseconds_now() {
  return static_cast<std::uint64_t>(std::chrono::nanoseconds(Clock::now().time_since_epoch()).count());
}

class Stopwatch {
 public:
  /// From now on it times each message, which is then published alone.
  void time_all() { longest_stride_log_ = 0; }

  /// Counts that many messages. False if the first is to be timed, as is the first in each second, in case a
  /// burst has ended.
  bool lets_pass(std::uint32_t count, std::uint32_t clock) {
    return (untimed_ -= static_cast<std::int32_t>(count)) >= 0 && clock == clock_;
  }
  /// For the first of `count` messages.
  proto::Moment moment_of(std::uint32_t count, std::uint32_t clock) {
    return {clock, lets_pass(count, clock) ? 0 : take_time(clock)};
  }

 private:
  static constexpr std::uint64_t shortest_gap = 64'000;  // in nanoseconds

  [[gnu::noinline]] std::uint64_t take_time(std::uint32_t clock) {
    const std::uint64_t now = nanoseconds_now();
    const auto passed = static_cast<std::uint32_t>(std::max((1 << stride_log_) - 2 - untimed_, 1));
    const std::uint64_t gaps = (now - std::exchange(last_, now)) / shortest_gap;
    stride_log_ = gaps == 0 ? std::min(stride_log_ + 1, longest_stride_log_)
                            : stride_log_ - std::min(stride_log_, log_of(gaps));
    untimed_ = (1 << stride_log_) - 1;
    clock_ = clock;
    return proto::Timing{now, std::min(log_of(passed), 15U)}.pack();
  }
  static std::uint32_t log_of(std::uint64_t value) {
    return static_cast<std::uint32_t>(63 - std::countl_zero(value | 1U));
  }

  std::int32_t untimed_ = 0;  // how many more may go without
  std::uint32_t clock_ = 0;
  std::uint32_t stride_log_ = 0;
  std::uint32_t longest_stride_log_ = 13;
  std::uint64_t last_ = 0;
};

}  // namespace shmbroker::detail
