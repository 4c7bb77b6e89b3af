// The lines that a session writes for its operator: warnings, and the rates that `rateLogging` asks for.
#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include <shmbroker/options.hpp>

#include "client/base/pollable.hpp"

namespace shmbroker::detail {

/// Thread-safe.
class SessionLog : public std::enable_shared_from_this<SessionLog> {
 public:
  /// With no handler, lines go to standard error.
  explicit SessionLog(LogHandler handler) : handler_(std::move(handler)) {}

  void warn(std::string_view line);
  /// Logs the rates at that interval, for as long as the result lives. Meanwhile the session has a thread.
  [[nodiscard]] std::shared_ptr<void> log_rates(std::string subject, Odometer odometer,
                                                std::chrono::seconds interval);

 private:
  struct Meter {
    std::string subject;
    Odometer odometer;
    std::chrono::seconds interval;
    Clock::time_point since = Clock::now();
    std::uint64_t messages = odometer.messages->load();
    std::uint64_t bytes = odometer.bytes->load();
  };

  void write(const std::string& line) const;
  void watch(const std::stop_token& stop);
  void forget(std::list<Meter>::iterator meter) noexcept;

  LogHandler handler_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Meter> meters_;
  std::jthread thread_;
};

}  // namespace shmbroker::detail
