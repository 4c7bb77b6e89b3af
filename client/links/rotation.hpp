// Which of a receiver's links has its turn. A receiver stays with one link for a short run of messages and
// then moves to the next, so that no sender is starved.
#pragma once

#include <algorithm>
#include <cstddef>

#include "client/base/deadline.hpp"

namespace shmbroker::detail {

class Rotation {
 public:
  [[nodiscard]] std::size_t current() const { return current_; }
  [[nodiscard]] bool is_run_over() const { return run_ >= longest_run; }
  void count(std::size_t messages) { run_ += messages; }

  /// Counts as many of them as the run has room for, and gives that number.
  std::size_t count_up_to(std::size_t messages) {
    messages = std::min(messages, longest_run - run_);
    count(messages);
    return messages;
  }

  /// With many links, a look at each costs as much as many messages. So there a run lasts for a while.
  void prolong_run(std::size_t links) {
    if (!is_run_over() || links <= few_links) return;
    const Clock::time_point now = Clock::now();
    if (now < run_limit_) {
      run_ = 0;
    } else {
      run_limit_ = now + run_time;
    }
  }

  void move_on(std::size_t links) {
    run_ = 0;
    if (++current_ == links) current_ = 0;
  }
  /// After the number of links has changed.
  void fit(std::size_t links) {
    if (current_ >= links) current_ = 0;
  }

 private:
  static constexpr std::size_t longest_run = 32;
  static constexpr std::size_t few_links = 8;
  static constexpr std::chrono::microseconds run_time{20};

  std::size_t current_ = 0;
  std::size_t run_ = 0;
  Clock::time_point run_limit_{};
};

}  // namespace shmbroker::detail
