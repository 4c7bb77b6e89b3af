#include "io/event_loop.hpp"

#include <sys/signalfd.h>
#include <unistd.h>

#include <span>
#include <system_error>

#include "io/log.hpp"

namespace shmbroker::io {

using os::Clock;

void EventSource::reset() noexcept {
  if (loop_ == nullptr) return;
  if (is_watched_) set_enabled(false);
  leave_queue();
  if (fd_ < 0) std::erase(loop_->timers_, this);
  loop_ = nullptr;
}

void EventSource::leave_queue() noexcept {
  if (turn_) loop_->ready_.erase(*turn_);
  turn_.reset();
}

void EventSource::set_enabled(bool enabled) {
  if (enabled == is_watched_) return;
  if (enabled) {
    loop_->epoll_.add(fd_);
    loop_->watched_[fd_] = this;
  } else {
    loop_->epoll_.remove(fd_);
    loop_->watched_.erase(fd_);
    leave_queue();
  }
  is_watched_ = enabled;
}

void EventSource::set_time(std::optional<Clock::time_point> time) {
  time_ = time;
  if (turn_ && (!time || *time > Clock::now())) leave_queue();
}

void EventLoop::on_readable(EventSource& source, const os::Fd& fd, std::function<void()> callback) {
  source.loop_ = this;
  source.callback_ = std::move(callback);
  source.fd_ = fd.get();
  source.set_enabled(true);
}

void EventLoop::on_signals(EventSource& source, const sigset_t& signals,
                           std::function<void(int, pid_t)> callback) {
  source.signals_.reset(os::check(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "watch signals"));
  on_readable(source, source.signals_, [&source, callback = std::move(callback)] {
    if (signalfd_siginfo info{}; ::read(source.fd_, &info, sizeof info) > 0)
      callback(static_cast<int>(info.ssi_signo), static_cast<pid_t>(info.ssi_pid));
  });
}

void EventLoop::on_timer(EventSource& source, std::function<void()> callback) {
  source.loop_ = this;
  source.callback_ = std::move(callback);
  timers_.push_back(&source);
}

void EventLoop::wait() {
  Clock::time_point next = Clock::time_point::max();
  for (const EventSource* timer : timers_) next = std::min(next, timer->time_.value_or(next));
  const bool is_due = next <= Clock::now();
  if (!is_due && std::exchange(alarm_time_, next) != next) alarm_.set(next);

  events_.resize(watched_.size() + 1);
  const int count = os::check(os::restarting([&] {
                                return ::epoll_wait(epoll_.fd(), events_.data(),
                                                    static_cast<int>(events_.size()), is_due ? 0 : -1);
                              }),
                              "wait for events");
  const auto queue = [&](EventSource* source) { source->turn_ = ready_.insert(ready_.end(), source); };
  for (const epoll_event& event : std::span(events_).first(static_cast<std::size_t>(count))) {
    if (event.data.fd != alarm_.fd()) queue(watched_.at(int{event.data.fd}));
  }
  const Clock::time_point now = Clock::now();
  for (EventSource* timer : timers_) {
    if (timer->time_ && *timer->time_ <= now) queue(timer);
  }
}

void EventLoop::run_once() {
  while (ready_.empty()) wait();
  EventSource& source = *ready_.front();
  source.leave_queue();
  source.time_.reset();
  try {
    const std::function<void()> callback = source.callback_;  // it may destroy its source
    callback();
  } catch (const std::system_error& error) {
    log(core::Severity::error, error.what());
  }
}

sigset_t set_of(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

}  // namespace shmbroker::io
