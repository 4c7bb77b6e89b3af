// Two processes, each pinned to a core, that exchange sequence numbers through a Port and check every one.
//
// A Port is built in each process from a Setup, and has `void send(std::uint64_t)` and `std::uint64_t
// receive()`. Each call is one whole message: allocate, write 8 bytes and send; or receive, read 8 bytes and
// release.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

using Clock = std::chrono::steady_clock;

enum class Measure : std::uint8_t { rate, latency, bandwidth };

struct Setup {
  Measure measure = Measure::rate;
  std::size_t size = 64;
  std::chrono::duration<double> duration{};
  bool first = false;             // it sends the stream, or the pings
  std::span<std::byte> shared{};  // zeroed memory that both processes have
  [[nodiscard]] bool sends() const { return first || measure == Measure::latency; }
  [[nodiscard]] bool receives() const { return !first || measure == Measure::latency; }
};

/// Messages per second, bytes per second, or the median of half a round trip in nanoseconds.
using Driver = std::function<double(Setup)>;

/// Runs `side` in two pinned processes, and returns the sum of their results.
double run_pair(Setup setup, const Driver& side);

/// Starts a program, whose output is dropped.
pid_t start_program(std::vector<std::string> words);
void stop_program(pid_t pid);

template <class Values>
double median(Values values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return static_cast<double>(*middle);
}

constexpr std::uint64_t last_number = ~std::uint64_t{0};
constexpr std::uint64_t warm_up_trips = 2000;

inline void check_number(std::uint64_t got, std::uint64_t expected) {
  if (got != expected)
    throw std::runtime_error("got number " + std::to_string(got) + " in place of " +
                             std::to_string(expected));
}

template <class Port>
double stream(Port& port, const Setup& setup) {
  std::uint64_t number = 1;
  if (setup.first) {
    // The first half warms up, which includes committing the memory of a full queue.
    for (int half = 0; half < 2; ++half) {
      for (const auto end = Clock::now() + setup.duration; Clock::now() < end;) {
        for (int i = 0; i < (setup.measure == Measure::rate ? 1024 : 1); ++i) port.send(number++);
      }
      port.send(last_number);
    }
    return 0;
  }
  double rate = 0;
  for (int half = 0; half < 2; ++half) {
    const auto start = Clock::now();
    const std::uint64_t first = number;
    for (std::uint64_t got = 0; (got = port.receive()) != last_number;) check_number(got, number++);
    rate = static_cast<double>(number - first) / std::chrono::duration<double>(Clock::now() - start).count();
  }
  return setup.measure == Measure::rate ? rate : rate * static_cast<double>(setup.size);
}

template <class Port>
double ping_pong(Port& port, const Setup& setup) {
  std::uint64_t number = 1;
  if (!setup.first) {
    for (std::uint64_t got = 0; (got = port.receive()) != last_number; port.send(got))
      check_number(got, number++);
    return 0;
  }
  std::vector<Clock::rep> times;
  times.reserve(1U << 23U);
  auto before = Clock::now();
  for (const auto end = before + setup.duration; before < end || times.empty(); ++number) {
    port.send(number);
    check_number(port.receive(), number);
    const auto after = Clock::now();
    if (number > warm_up_trips) times.push_back((after - before).count());
    before = after;
  }
  port.send(last_number);
  return median(std::move(times)) / 2;
}

/// Waits until the other process has come here for the same time.
void meet(unsigned time);

/// `extra` goes to the Port's constructor.
template <class Port, class... Extra>
double drive(Setup setup, const Extra&... extra) {
  return run_pair(setup, [&](const Setup& side) {
    Port port(side, extra...);
    meet(1);
    const double result = side.measure == Measure::latency ? ping_pong(port, side) : stream(port, side);
    meet(2);
    return result;
  });
}

}  // namespace bench
