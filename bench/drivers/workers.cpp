// A worker pool beside independent processes, and beside the queue that AthenaMP's workers are fed by.
#include <sys/wait.h>
#include <unistd.h>

#include <boost/interprocess/ipc/message_queue.hpp>
#include <iostream>

#include <shmbroker/workers.hpp>

#include "drivers/drivers.hpp"
#include "harness/loops.hpp"

namespace bench {
namespace {

namespace ipc = boost::interprocess;
namespace workers = shmbroker::workers;

constexpr std::size_t event_size = 64;

double seconds_of(const std::function<void()>& call) {
  const auto start = Clock::now();
  call();
  return seconds_since(start);
}

/// Runs `child` in two processes, and `parent` in this one.
void with_two(const std::function<void()>& child, const std::function<void()>& parent) {
  std::cout.flush();
  std::array<pid_t, 2> pids{};
  for (pid_t& pid : pids) {
    pid = ::fork();
    if (pid != 0) continue;
    child();
    ::_exit(0);
  }
  parent();
  for (const pid_t pid : pids) {
    int status = 1;
    if (pid < 0 || ::waitpid(pid, &status, 0) < 0 || status != 0) throw std::runtime_error("a run failed");
  }
}

void compute(std::uint64_t steps) {
  std::uint64_t value = 1;
  for (std::uint64_t step = 0; step < steps; ++step) {
    value = value * 6364136223846793005U + 1;
    asm volatile("" : "+r"(value));
  }
}

/// Events of `steps` each, whose numbers are checked.
workers::Report run_pool(std::uint64_t count, std::uint64_t steps, workers::Options options,
                         workers::Job job = {}) {
  job.process = [=](const workers::Event& event, std::string& /*result*/) {
    check_number(number_at(event.bytes.data()), event.index);
    compute(steps);
  };
  job.read = [=](const std::string& /*input*/, workers::Events& events) {
    for (std::uint64_t number = 0; number < count; ++number) {
      put_number(events.allocate(event_size).data(), number);
      events.emit(event_size);
    }
  };
  options.inputs = {{"numbers"}};
  options.progress = false;
  workers::Report report = workers::run(job, options);
  if (report.exit_status != 0 || report.events != count) throw std::runtime_error(report.summary);
  return report;
}

double pool_rate(std::uint64_t count, std::uint64_t steps, workers::Options options = {},
                 workers::Job job = {}) {
  options.workers = 2;
  return static_cast<double>(count) / seconds_of([&] { run_pool(count, steps, options, job); });
}

double independent_rate(std::uint64_t count, std::uint64_t steps) {
  const auto half = [&] {
    for (std::uint64_t event = 0; event < count / 2; ++event) compute(steps);
  };
  return static_cast<double>(count) / seconds_of([&] { with_two(half, [] {}); });
}

double message_queue_rate(std::uint64_t count) {
  const std::string name = "shmbench-" + std::to_string(::getpid());
  ipc::message_queue queue(ipc::create_only, name.c_str(), 1024, event_size);
  ipc::message_queue::remove(name.c_str());
  std::array<std::uint64_t, event_size / 8> event{};
  const auto take = [&] {
    unsigned priority = 0;
    for (std::size_t size = 1; size != 0;) queue.receive(event.data(), event_size, size, priority);
  };
  const auto give = [&] {
    for (; event[0] < count + 2; ++event[0]) queue.send(event.data(), event[0] < count ? event_size : 0, 0);
  };
  return static_cast<double>(count) / seconds_of([&] { with_two(take, give); });
}

/// Of 4 workers that share 256 MiB, and each need 256 MiB more for a while at their end.
double peak_mb(std::size_t finalise_at_once, std::uint64_t steps) {
  constexpr std::size_t size = std::size_t{256} << 20U;
  std::vector<char> shared;
  const auto finalise = [&](std::size_t /*worker*/) {
    const std::vector<char> scratch(size, 1);
    asm volatile("" : : "r"(scratch.data()) : "memory");
    compute(200 * steps);
  };
  const workers::Report report =
      run_pool(100, steps, {.workers = 4, .finalise_at_once = finalise_at_once},
               {.initialise = [&] { shared.assign(size, 1); }, .finalise = finalise});
  return static_cast<double>(report.peak_pss_bytes) / 1e6;
}

std::uint64_t steps_per_ms() {
  constexpr std::uint64_t trial = 200000000;
  static const auto steps = static_cast<std::uint64_t>(trial / 1000.0 / seconds_of([] { compute(trial); }));
  return steps;
}

}  // namespace

Suite workers_suite() {
  Suite suite{.name = "workers",
              .title = "two workers and a shared reader",
              .figures = {"events_per_s", "peak_mb"},
              .by_placement = false};
  const auto add = [&](const std::string& name, const std::function<double()>& measure,
                       const std::string& figure = "events_per_s") {
    suite.cases.push_back({.name = name, .unpinned = [=] { return Figures{{figure, measure()}}; }});
  };
  add("1 ms, independent processes", [] { return independent_rate(4000, steps_per_ms()); });
  add("1 ms, workers", [] { return pool_rate(4000, steps_per_ms()); });
  add("1 ms, ordered shared writer", [] {
    return pool_rate(4000, steps_per_ms(), {.ordered = true},
                     {.collect = [](const workers::Event& /*result*/) {}});
  });
  add("empty, message_queue", [] { return message_queue_rate(500000); });
  add("empty, single events", [] { return pool_rate(5000000, 0); });
  add("empty, chunks of 64",
      [] { return pool_rate(5000000, 0, {.strategy = workers::Strategy::chunks(64)}); });
  add(
      "4 finalise at once", [] { return peak_mb(4, steps_per_ms()); }, "peak_mb");
  add(
      "1 finalises at a time", [] { return peak_mb(1, steps_per_ms()); }, "peak_mb");
  suite.ratios = {{"1 ms, workers", "1 ms, independent processes", 0.97},
                  {"1 ms, ordered shared writer", "1 ms, independent processes"},
                  {"empty, single events", "empty, message_queue", 3},
                  {"empty, chunks of 64", "empty, message_queue"},
                  {.name = "1 finalises at a time", .peer = "4 finalise at once", .figure = "peak_mb"}};
  return suite;
}

}  // namespace bench
