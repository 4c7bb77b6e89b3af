#pragma once

#include <atomic>
#include <cerrno>

#include "os/epoll.hpp"

namespace shmbroker::detail {

/// The state between Session::interrupt() and resume(), as a flag and as a descriptor.
class Interruption {
 public:
  [[nodiscard]] bool is_set() const { return set_.load(std::memory_order_relaxed); }
  [[nodiscard]] int fd() const { return flag_.fd(); }

  /// Async-signal-safe.
  void set() noexcept {
    const int saved = errno;
    set_.store(true);
    flag_.ring();
    errno = saved;
  }
  void clear() noexcept {
    set_.store(false);
    flag_.clear();
    if (set_.load()) set();  // it came again in between, and we have just read its count
  }

 private:
  std::atomic<bool> set_{false};
  os::Flag flag_;
};

}  // namespace shmbroker::detail
