// sd-event with owned sources and C++ callbacks. A callback may destroy its own source.
#pragma once

#include <sys/types.h>

#include <exception>
#include <functional>
#include <memory>
#include <optional>

#include "os/fd.hpp"

struct sd_event;
struct sd_event_source;

namespace shmbroker::io {

class EventLoop;

class EventSource {
 public:
  EventSource() = default;
  EventSource(const EventSource&) = delete;
  EventSource& operator=(const EventSource&) = delete;
  ~EventSource() { reset(); }

  void reset() noexcept;
  void set_enabled(bool enabled);
  /// For a timer: fires once at that time, or never.
  void set_time(std::optional<os::Clock::time_point> time);

 private:
  friend class EventLoop;
  int fire() noexcept;

  EventLoop* loop_ = nullptr;
  sd_event_source* source_ = nullptr;
  std::function<void()> callback_;
  pid_t sender_ = 0;  // of the signal that fires
};

class EventLoop {
 public:
  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  void on_readable(EventSource& source, const os::Fd& fd, std::function<void()> callback);
  /// The signal must be blocked in every thread.
  void on_signal(EventSource& source, int signal, std::function<void(pid_t sender)> callback);
  void on_timer(EventSource& source, std::function<void()> callback);
  /// Tells a service manager that has set a watchdog, for as long as the loop turns.
  void feed_watchdog();

  /// Waits for one event and dispatches it. Among ready sources, the one that has waited longest goes first.
  /// A callback's std::system_error is logged. Any other exception is a fault of ours, and is thrown from
  /// here.
  void run_once();

 private:
  friend EventSource;
  sd_event* event_ = nullptr;
  std::exception_ptr fault_;
};

}  // namespace shmbroker::io
