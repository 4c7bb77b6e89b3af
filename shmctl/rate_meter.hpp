// What sampler and sink report: a line each second, and the whole at the end.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "commands.hpp"

namespace shmctl {

class RateMeter {
 public:
  /// How long a call may wait before the meter needs a turn.
  static constexpr std::chrono::milliseconds patience{100};

  explicit RateMeter(const RateArguments& arguments);

  void add(std::uint64_t bytes) {
    ++now_.messages;
    now_.bytes += bytes;
  }
  [[nodiscard]] std::uint64_t messages() const { return now_.messages; }

  /// False once the count or the time is reached. It prints the line of a second that has passed.
  bool goes_on();
  /// `out_of_sequence` is the sink's.
  void finish(std::optional<std::uint64_t> out_of_sequence = {});

 private:
  struct Reading {
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;
    double seconds = 0;
    double cpu_seconds = 0;
  };
  void read_clocks();
  [[nodiscard]] Reading since(const Reading& before) const;
  static std::string describe(const Reading& span);

  const RateArguments& arguments_;
  Reading now_;
  Reading start_;
  Reading last_line_;
  std::uint64_t seen_ = 0;  // messages, at the last turn
  double last_message_ = 0;
};

}  // namespace shmctl
