#include "rate_meter.hpp"

#include <cmath>
#include <ctime>
#include <iostream>
#include <nlohmann/json.hpp>
#include <utility>

namespace shmctl {
namespace {

double seconds_on(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

}  // namespace

RateMeter::RateMeter(const RateArguments& arguments) : arguments_(arguments) {
  read_clocks();
  start_ = last_line_ = now_;
}

bool RateMeter::goes_on() {
  // The fine clock would cost as much as a message.
  const double seconds = seconds_on(CLOCK_MONOTONIC_COARSE);
  if (std::exchange(seen_, now_.messages) != now_.messages) last_message_ = seconds;
  if (seconds >= last_line_.seconds + 1) {
    read_clocks();
    if (!arguments_.json) std::cout << describe(since(last_line_)) << std::endl;
    last_line_ = now_;
  }
  return now_.messages != arguments_.transfer.count &&
         (!arguments_.seconds || seconds < start_.seconds + *arguments_.seconds);
}

void RateMeter::finish(std::optional<std::uint64_t> out_of_sequence) {
  read_clocks();
  // The wait for a signal, after a stream with no end, is not part of it.
  if (seen_ == now_.messages &&
      now_.seconds - last_message_ > std::chrono::duration<double>(patience).count())
    now_.seconds = std::max(last_message_, start_.seconds);
  const Reading whole = since(start_);
  if (arguments_.json) {
    nlohmann::ordered_json json{{"messages", whole.messages},
                                {"bytes", whole.bytes},
                                {"seconds", whole.seconds},
                                {"cpu_seconds", whole.cpu_seconds}};
    if (out_of_sequence) json["out_of_sequence"] = *out_of_sequence;
    std::cout << json.dump() << std::endl;
    return;
  }
  // The time runs from the first message to the last, so the rates leave one out.
  Reading between = whole;
  if (whole.messages != 0) between.bytes -= whole.bytes / between.messages--;
  std::cout << "in all " << whole.messages << " messages and " << shmbroker::format_size(whole.bytes) << ": "
            << describe(between);
  if (out_of_sequence.value_or(0) != 0) std::cout << ", " << *out_of_sequence << " out of sequence";
  std::cout << std::endl;
}

void RateMeter::read_clocks() {
  now_.seconds = seconds_on(CLOCK_MONOTONIC);
  now_.cpu_seconds = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

RateMeter::Reading RateMeter::since(const Reading& before) const {
  return {now_.messages - before.messages, now_.bytes - before.bytes, now_.seconds - before.seconds,
          now_.cpu_seconds - before.cpu_seconds};
}

std::string RateMeter::describe(const Reading& span) {
  const auto per_second = [&](auto amount) {
    return span.seconds <= 0 ? 0
                             : static_cast<std::uint64_t>(
                                   std::min(std::round(static_cast<double>(amount) / span.seconds), 1e19));
  };
  return std::to_string(per_second(span.messages)) + " messages/s, " +
         shmbroker::format_size(per_second(span.bytes)) + "/s, " +
         std::to_string(per_second(100 * span.cpu_seconds)) + "% CPU";
}

}  // namespace shmctl
