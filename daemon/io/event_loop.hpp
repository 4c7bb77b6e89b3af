// sd-event with owned sources and C++ callbacks. A callback may destroy its own source.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "os/fd.hpp"

struct sd_event;
struct sd_event_source;

namespace shmbroker::io {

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

  sd_event_source* source_ = nullptr;
  std::function<void()> callback_;
};

class EventLoop {
 public:
  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  void on_readable(EventSource& source, const os::Fd& fd, std::function<void()> callback);
  /// The signal must be blocked in every thread.
  void on_signal(EventSource& source, int signal, std::function<void()> callback);
  void on_timer(EventSource& source, std::function<void()> callback);

  /// Waits for one event and dispatches it. Among ready sources, the one that has waited longest goes first.
  void run_once();

 private:
  sd_event* event_ = nullptr;
};

}  // namespace shmbroker::io
