// Descriptors to sleep on.
#pragma once

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>

#include "os/fd.hpp"
#include "os/timespec.hpp"

namespace shmbroker::os {

/// `open` makes the descriptor.
template <class Open>
Fd make_fd(std::string_view action, Open open) {
  cover_standard_fds();
  return Fd(check(open(), action));
}

/// Readable while any of its members has an event.
class Epoll {
 public:
  [[nodiscard]] int fd() const { return fd_.get(); }

  void add(int member, std::uint32_t events = EPOLLIN) const {
    epoll_event event{.events = events, .data = {.fd = member}};
    check(::epoll_ctl(fd(), EPOLL_CTL_ADD, member, &event), "watch a descriptor");
  }
  /// A member that has an event now, or -1.
  [[nodiscard]] int next_ready() const noexcept {
    epoll_event event{};
    return restarting([&] { return ::epoll_wait(fd(), &event, 1, 0); }) == 1 ? event.data.fd : -1;
  }
  void remove(int member) const noexcept { ::epoll_ctl(fd(), EPOLL_CTL_DEL, member, nullptr); }

 private:
  Fd fd_ = make_fd("create an epoll descriptor", [] { return ::epoll_create1(EPOLL_CLOEXEC); });
};

/// Readable from ring(), which is async-signal-safe, until clear().
class Flag {
 public:
  [[nodiscard]] int fd() const { return fd_.get(); }

  void ring() const noexcept {
    restarting([&] { return ::eventfd_write(fd(), 1); });
  }
  /// Whether it had been rung.
  bool clear() const noexcept {
    eventfd_t count = 0;
    return restarting([&] { return ::eventfd_read(fd(), &count); }) == 0;
  }

 private:
  Fd fd_ = make_fd("create an eventfd", [] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); });
};

/// Readable from the time that it was last set to.
class Alarm {
 public:
  [[nodiscard]] int fd() const { return fd_.get(); }

  void set(Clock::time_point time) const noexcept {
    itimerspec setting{};
    if (time != Clock::time_point::max())
      setting.it_value = to_timespec(std::max(time.time_since_epoch(), Clock::duration(1)));
    ::timerfd_settime(fd(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }

 private:
  Fd fd_ =
      make_fd("create a timer", [] { return ::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK); });
};

}  // namespace shmbroker::os
