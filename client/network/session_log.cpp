#include "client/network/session_log.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "os/thread.hpp"
#include "proto/text.hpp"

namespace shmbroker::detail {

void SessionLog::warn(std::string_view line) {
  const std::lock_guard lock(mutex_);
  write(proto::text("warning: ", line));
}

void SessionLog::write(const std::string& line) const {
  const os::Uncancellable whole;
  if (handler_) return handler_(line);
  static_cast<void>(std::fputs(proto::text("shmbroker: ", line, "\n").c_str(), stderr));
}

std::shared_ptr<void> SessionLog::log_rates(std::string subject, Odometer odometer,
                                            std::chrono::seconds interval) {
  std::unique_lock lock(mutex_);
  if (meters_.empty())
    thread_ = os::start_without_signals([this](const std::stop_token& stop) { watch(stop); });
  const auto meter = meters_.insert(meters_.end(), {std::move(subject), odometer, interval});
  changed_.notify_all();
  lock.unlock();
  return {this, [self = shared_from_this(), meter](void* /*log*/) { self->forget(meter); }};
}

void SessionLog::forget(std::list<Meter>::iterator meter) noexcept {
  const os::Uncancellable whole;
  std::jthread ended;  // is joined after the unlock
  const std::lock_guard lock(mutex_);
  meters_.erase(meter);
  if (!meters_.empty()) return;
  ended = std::move(thread_);
  ended.request_stop();
  changed_.notify_all();
}

void SessionLog::watch(const std::stop_token& stop) {
  for (std::unique_lock lock(mutex_); !stop.stop_requested();) {
    const Clock::time_point now = Clock::now();
    Clock::time_point next = now + std::chrono::hours(1);
    for (Meter& meter : meters_) {
      if (now >= meter.since + meter.interval) {
        const double seconds = std::chrono::duration<double>(now - std::exchange(meter.since, now)).count();
        const auto rate = [&](std::uint64_t& last, std::uint64_t total) {
          return static_cast<std::uint64_t>(
              std::llround(static_cast<double>(total - std::exchange(last, total)) / seconds));
        };
        write(proto::text(meter.subject, rate(meter.messages, meter.odometer.messages->load()),
                          " messages/s, ",
                          proto::format_size(rate(meter.bytes, meter.odometer.bytes->load())), "/s"));
      }
      next = std::min(next, meter.since + meter.interval);
    }
    changed_.wait_until(lock, next);
  }
}

}  // namespace shmbroker::detail
