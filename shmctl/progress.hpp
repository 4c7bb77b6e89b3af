#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace shmctl {

/// One line on standard error, redrawn in place, if that is a terminal.
class Progress {
 public:
  Progress(std::string verb, std::optional<std::uint64_t> total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Clears the line, so that an error starts on a clean one.
  ~Progress();

  void hide() { visible_ = false; }
  void announce(const std::string& what) const;
  /// Starts the clock.
  void start();
  void add(std::uint64_t bytes);
  /// Leaves the total and the rate on the screen.
  void finish();

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

 private:
  using Clock = std::chrono::steady_clock;
  [[nodiscard]] std::string rate() const;

  std::string verb_;
  std::optional<std::uint64_t> total_;
  bool visible_;
  std::uint64_t bytes_ = 0;
  Clock::time_point start_{};
  Clock::time_point next_draw_{};
};

}  // namespace shmctl
