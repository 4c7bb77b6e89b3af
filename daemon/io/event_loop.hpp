// The daemon's one loop over descriptors, signals and timers. A callback may destroy its own source.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <list>
#include <map>
#include <optional>

#include "os/epoll.hpp"

namespace shmbroker::io {

class EventLoop;

/// It must end before its loop, and before its descriptor is closed.
class EventSource {
 public:
  EventSource() = default;
  EventSource(const EventSource&) = delete;
  EventSource& operator=(const EventSource&) = delete;
  ~EventSource() { reset(); }

  void reset() noexcept;
  /// For a descriptor.
  void set_enabled(bool enabled);
  /// For a timer: fires once at that time, or never.
  void set_time(std::optional<os::Clock::time_point> time);

 private:
  friend class EventLoop;
  void leave_queue() noexcept;

  EventLoop* loop_ = nullptr;
  std::function<void()> callback_;
  int fd_ = -1;
  bool is_watched_ = false;
  os::Fd signals_;
  std::optional<os::Clock::time_point> time_;
  std::optional<std::list<EventSource*>::iterator> turn_;  // its place among the ready ones
};

class EventLoop {
 public:
  EventLoop() { epoll_.add(alarm_.fd()); }

  void on_readable(EventSource& source, const os::Fd& fd, std::function<void()> callback);
  /// The signals must be blocked in every thread.
  void on_signals(EventSource& source, const sigset_t& signals,
                  std::function<void(int signal, pid_t sender)> callback);
  void on_timer(EventSource& source, std::function<void()> callback);

  /// Waits for one event and dispatches it. Each source that is ready gets a turn before any gets a second.
  /// A callback's std::system_error is logged. Any other exception is a fault of ours, and is thrown from
  /// here.
  void run_once();

 private:
  friend EventSource;
  void wait();

  os::Epoll epoll_;
  os::Alarm alarm_;
  os::Clock::time_point alarm_time_ = os::Clock::time_point::max();
  std::map<int, EventSource*> watched_;
  std::vector<EventSource*> timers_;
  std::list<EventSource*> ready_;
  std::vector<epoll_event> events_;
};

sigset_t set_of(std::initializer_list<int> signals);

}  // namespace shmbroker::io
