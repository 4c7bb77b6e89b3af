#include "harness/cores.hpp"

#include <sched.h>

#include <atomic>
#include <thread>

#include "harness/statistics.hpp"

namespace bench {
namespace {

/// Read before anything is pinned.
const std::vector<int> cores = [] {
  cpu_set_t set;
  CPU_ZERO(&set);
  ::sched_getaffinity(0, sizeof set, &set);
  std::vector<int> allowed;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) allowed.push_back(core);
  }
  return allowed;
}();

struct alignas(128) Line {
  std::atomic<int> number{0};
};

}  // namespace

int core_count() { return static_cast<int>(cores.size()); }

void pin(int side) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cores.at(static_cast<std::size_t>(side == 0 ? 0 : 1 + (side - 1) % (core_count() - 1))), &set);
  ::sched_setaffinity(0, sizeof set, &set);
}

double probe_ns() {
  constexpr int laps = 15;
  constexpr int trips = 200;
  Line forth;
  Line back;
  std::vector<double> times;
  std::thread echo([&] {
    pin(1);
    for (int number = 1; number <= laps * trips; ++number) {
      while (forth.number.load(std::memory_order_acquire) != number) {
      }
      back.number.store(number, std::memory_order_release);
    }
  });
  std::thread([&] {
    pin(0);
    for (int number = 1; number <= laps * trips;) {
      const auto start = Clock::now();
      for (const int end = number + trips; number < end; ++number) {
        forth.number.store(number, std::memory_order_release);
        while (back.number.load(std::memory_order_acquire) != number) {
        }
      }
      times.push_back(seconds_since(start) * 1e9 / trips / 2);
    }
  }).join();
  echo.join();
  return quantile(times, 0.5);
}

}  // namespace bench
