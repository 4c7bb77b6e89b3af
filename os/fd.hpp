// File descriptors that close themselves, and the error that a failed system call becomes.
#pragma once

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "os/cancellation.hpp"

namespace shmbroker::os {

using Clock = std::chrono::steady_clock;

/// Throws std::system_error for the current errno. `action` completes "cannot ...".
[[noreturn]] void throw_errno(std::string_view action);

template <class Int>
Int check(Int result, std::string_view action) {
  if (result < 0) throw_errno(action);
  return result;
}

/// Repeats a system call that a signal cut short. The thread cannot be cancelled in it.
template <class Call>
auto restarting(Call call) {
  const Uncancellable whole;
  for (;;) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

/// The number of a descriptor that a forked child is to close: see inheritance.hpp. It does not own it.
class Claim {
 public:
  Claim() = default;
  explicit Claim(int fd) noexcept;
  Claim(Claim&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Claim& operator=(Claim&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  /// Before the descriptor is closed.
  ~Claim();

  [[nodiscard]] int get() const noexcept { return fd_; }

 private:
  int fd_ = -1;
};

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) noexcept : claim_(fd) {}
  Fd(Fd&& other) noexcept = default;
  Fd& operator=(Fd&& other) noexcept {
    Fd old(std::move(other));
    std::swap(claim_, old.claim_);
    return *this;
  }
  ~Fd() { reset(); }

  [[nodiscard]] int get() const noexcept { return claim_.get(); }
  explicit operator bool() const noexcept { return get() >= 0; }
  [[nodiscard]] int release() noexcept { return Claim(std::move(claim_)).get(); }
  void reset(int fd = -1) noexcept;

  /// Another descriptor of the same open description.
  [[nodiscard]] Fd duplicate() const;
  /// A new open description of the same file, with its own locks and flags.
  [[nodiscard]] Fd reopen(int flags) const;
  /// A short path to this file that holds in any mount namespace, but only in this process.
  [[nodiscard]] std::string path() const;

 private:
  Claim claim_;
};

/// Waits for `events` on `fd` and returns those that occurred, or 0 at the deadline. Signals do not end it,
/// but the thread can be cancelled in it.
int poll_until(int fd, short events, Clock::time_point deadline);

/// The events that are pending on `fd` right now.
inline int poll_now(int fd, short events) {
  const Uncancellable whole;
  return poll_until(fd, events, Clock::time_point::min());
}

/// The numbers that the next `count` descriptors would get. Throws EMFILE if the process cannot open so many.
std::vector<int> spare_fds(std::size_t count);

/// Before a descriptor is made. If the program has closed 0, 1 or 2, a new one would get that number, and
/// with it the program's output or its next dup2. So each gets a stand-in, which fails as a closed one does.
void cover_standard_fds() noexcept;

}  // namespace shmbroker::os
