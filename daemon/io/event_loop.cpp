#include "io/event_loop.hpp"

#include <systemd/sd-event.h>

#include "io/log.hpp"

namespace shmbroker::io {
namespace {

void check(int result, std::string_view action) {
  if (result >= 0) return;
  errno = -result;
  os::throw_errno(action);
}

}  // namespace

void EventSource::reset() noexcept {
  if (source_ != nullptr) sd_event_source_set_enabled(source_, SD_EVENT_OFF);
  source_ = sd_event_source_unref(source_);
}

void EventSource::set_enabled(bool enabled) {
  check(sd_event_source_set_enabled(source_, enabled ? SD_EVENT_ON : SD_EVENT_OFF), "switch an event source");
}

void EventSource::set_time(std::optional<os::Clock::time_point> time) {
  if (time) {
    const auto micros = std::chrono::ceil<std::chrono::microseconds>(time->time_since_epoch());
    check(sd_event_source_set_time(source_, static_cast<std::uint64_t>(micros.count())), "set a timer");
  }
  check(sd_event_source_set_enabled(source_, time ? SD_EVENT_ONESHOT : SD_EVENT_OFF), "switch a timer");
}

int EventSource::fire() noexcept {
  EventLoop& loop = *loop_;
  try {
    const std::function<void()> callback = callback_;  // it may destroy this source
    callback();
  } catch (const std::system_error& error) {
    log(core::Severity::error, error.what());
  } catch (const std::exception&) {
    loop.fault_ = std::current_exception();  // it must not unwind through sd-event
  }
  return 0;
}

EventLoop::EventLoop() { check(sd_event_new(&event_), "create the event loop"); }

EventLoop::~EventLoop() { sd_event_unref(event_); }

void EventLoop::on_readable(EventSource& source, const os::Fd& fd, std::function<void()> callback) {
  source.loop_ = this;
  source.callback_ = std::move(callback);
  const auto fire = [](sd_event_source*, int, std::uint32_t, void* self) {
    return static_cast<EventSource*>(self)->fire();
  };
  check(sd_event_add_io(event_, &source.source_, fd.get(), EPOLLIN, fire, &source), "watch a descriptor");
}

void EventLoop::on_signal(EventSource& source, int signal, std::function<void(pid_t)> callback) {
  source.loop_ = this;
  source.callback_ = [&source, callback = std::move(callback)] { callback(source.sender_); };
  const auto fire = [](sd_event_source*, const signalfd_siginfo* info, void* self) {
    static_cast<EventSource*>(self)->sender_ = static_cast<pid_t>(info->ssi_pid);
    return static_cast<EventSource*>(self)->fire();
  };
  check(sd_event_add_signal(event_, &source.source_, signal, fire, &source), "watch a signal");
}

void EventLoop::on_timer(EventSource& source, std::function<void()> callback) {
  source.loop_ = this;
  source.callback_ = std::move(callback);
  const auto fire = [](sd_event_source*, std::uint64_t, void* self) {
    return static_cast<EventSource*>(self)->fire();
  };
  constexpr std::uint64_t accuracy_us = 1;  // the default is 250 ms
  check(sd_event_add_time(event_, &source.source_, CLOCK_MONOTONIC, 0, accuracy_us, fire, &source),
        "create a timer");
  source.set_time(std::nullopt);
}

void EventLoop::feed_watchdog() { check(sd_event_set_watchdog(event_, 1), "feed the watchdog"); }

void EventLoop::run_once() {
  check(sd_event_run(event_, UINT64_MAX), "run the event loop");
  if (fault_) std::rethrow_exception(fault_);
}

}  // namespace shmbroker::io
