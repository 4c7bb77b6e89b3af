// File descriptors that close themselves, and the error that a failed system call becomes.
#pragma once

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace shmbroker::os {

using Clock = std::chrono::steady_clock;

/// Throws std::system_error for the current errno. `action` completes "cannot ...".
[[noreturn]] void throw_errno(std::string_view action);

template <class Int>
Int check(Int result, std::string_view action) {
  if (result < 0) throw_errno(action);
  return result;
}

/// Repeats a system call that a signal cut short.
template <class Call>
auto restarting(Call call) {
  for (;;) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) noexcept : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }
  [[nodiscard]] int release() noexcept { return std::exchange(fd_, -1); }
  void reset(int fd = -1) noexcept;

  /// Another descriptor of the same open description.
  [[nodiscard]] Fd duplicate() const;
  /// A new open description of the same file, with its own locks and flags.
  [[nodiscard]] Fd reopen(int flags) const;
  /// A short path to this file that holds in any mount namespace, but only in this process.
  [[nodiscard]] std::string path() const;

 private:
  int fd_ = -1;
};

/// Waits for `events` on `fd` and returns those that occurred, or 0 at the deadline. Signals do not end it.
int poll_until(int fd, short events, Clock::time_point deadline);

/// The events that are pending on `fd` right now.
inline int poll_now(int fd, short events) { return poll_until(fd, events, Clock::time_point::min()); }

/// Whether the process could open `count` more descriptors right now. `any` is some open descriptor.
bool has_spare_fds(const Fd& any, std::size_t count);

}  // namespace shmbroker::os
