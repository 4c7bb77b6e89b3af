// Two sides that exchange sequence numbers through a Port, and check every one.
//
// A Port is built in each process from a Setup, and has `void send(std::uint64_t)` and `std::uint64_t
// receive()`. Each call is one whole message: allocate, write 8 bytes and send; or receive, read 8 bytes and
// release. Numbers start at 1 and run on from slice to slice, and `last_number` ends a slice.
// The drivers in bench/peers have the same loops.
#pragma once

#include <cstring>
#include <stdexcept>
#include <thread>

#include "harness/sides.hpp"
#include "harness/statistics.hpp"

namespace bench {

constexpr std::uint64_t last_number = ~std::uint64_t{0};
constexpr std::chrono::microseconds pace{400};  // 2,500 a second

inline std::uint64_t number_at(const void* bytes) {
  std::uint64_t number = 0;
  std::memcpy(&number, bytes, sizeof number);
  return number;
}
inline void put_number(void* bytes, std::uint64_t number) { std::memcpy(bytes, &number, sizeof number); }

[[noreturn]] inline void fail_sequence(std::uint64_t got, std::uint64_t expected) {
  throw std::runtime_error("got number " + std::to_string(got) + " in place of " + std::to_string(expected));
}
inline void check_number(std::uint64_t got, std::uint64_t expected) {
  if (got != expected) fail_sequence(got, expected);
}

template <class Port>
Figures send_stream(Port& port, const Setup& setup, std::uint64_t& number) {
  const CpuMeter cpu;
  const int between_clocks = setup.measure == Measure::rate ? 1024 : 1;
  Clock::time_point due = Clock::now();
  for (const auto end = due + setup.duration; Clock::now() < end;) {
    if (setup.measure == Measure::cpu) std::this_thread::sleep_until(due += pace);
    for (int i = 0; i < between_clocks; ++i) port.send(number++);
  }
  port.send(last_number);
  return setup.measure == Measure::cpu ? Figures{{"sender_cpu_percent", cpu.percent()}} : Figures{};
}

/// Timed from the first message, so that it does not matter which side starts first.
template <class Port>
Figures receive_stream(Port& port, const Setup& setup, std::uint64_t& number) {
  check_number(port.receive(), number++);
  const CpuMeter cpu;
  const auto start = Clock::now();
  const std::uint64_t first = number;
  for (std::uint64_t got = 0; (got = port.receive()) != last_number;) check_number(got, number++);
  const double rate = static_cast<double>(number - first) / seconds_since(start);
  if (setup.measure == Measure::cpu) return {{"receiver_cpu_percent", cpu.percent()}, {"per_s", rate}};
  if (setup.measure == Measure::rate) return {{"million_per_s", rate / 1e6}};
  return {{"gb_per_s", rate * static_cast<double>(setup.size) / 1e9}};
}

template <class Port>
Figures ping(Port& port, const Setup& setup, std::uint64_t& number, std::vector<Clock::rep>& times) {
  times.clear();
  auto before = Clock::now();
  for (const auto end = before + setup.duration; before < end; ++number) {
    port.send(number);
    check_number(port.receive(), number);
    const auto after = Clock::now();
    times.push_back((after - before).count());
    before = after;
  }
  port.send(last_number);
  const auto quick = std::ranges::count_if(times, [](Clock::rep round_trip) { return round_trip <= 400; });
  return {{"p50_ns", quantile(times, 0.5) / 2},
          {"p99_ns", quantile(times, 0.99) / 2},
          {"within_200_ns_percent", 100 * static_cast<double>(quick) / static_cast<double>(times.size())}};
}

template <class Port>
Figures echo(Port& port, std::uint64_t& number) {
  for (std::uint64_t got = 0; (got = port.receive()) != last_number; port.send(got))
    check_number(got, number++);
  return {};
}

/// `extra` goes to the Port's constructor. A Port may have `Figures report()`, which adds to each slice's.
template <class Port, class... Extra>
Driver drive(Extra... extra) {
  return [=](const Setup& setup) {
    Port port(setup, extra...);
    std::uint64_t number = 1;
    std::vector<Clock::rep> times;
    serve([&] {
      Figures figures;
      if (setup.measure == Measure::latency) {
        figures = setup.first() ? ping(port, setup, number, times) : echo(port, number);
      } else {
        figures = setup.first() ? send_stream(port, setup, number) : receive_stream(port, setup, number);
      }
      if constexpr (requires { port.report(); }) figures.merge(port.report());
      return figures;
    });
  };
}

}  // namespace bench
