// A worker pool beside independent processes, and beside the queue that AthenaMP's workers are fed by.
#include <sys/wait.h>
#include <unistd.h>

#include <boost/interprocess/ipc/message_queue.hpp>
#include <cstring>
#include <iomanip>
#include <iostream>

#include <shmbroker/workers.hpp>

#include "drivers.hpp"

namespace bench {
namespace {

namespace ipc = boost::interprocess;
namespace workers = shmbroker::workers;

constexpr std::size_t event_size = 64;

double seconds_of(const std::function<void()>& call) {
  const auto start = Clock::now();
  call();
  return std::chrono::duration<double>(Clock::now() - start).count();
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

void check_event(const void* bytes, std::uint64_t index) {
  std::uint64_t number = 0;
  std::memcpy(&number, bytes, sizeof number);
  check_number(number, index);
}

/// Events of `steps` each, whose numbers are checked.
workers::Report run_pool(std::uint64_t count, std::uint64_t steps, workers::Options options,
                         workers::Job job = {}) {
  job.process = [=](const workers::Event& event, std::string& /*result*/) {
    check_event(event.bytes.data(), event.index);
    compute(steps);
  };
  job.read = [=](const std::string& /*input*/, workers::Events& events) {
    for (std::uint64_t number = 0; number < count; ++number) {
      std::memcpy(events.allocate(event_size).data(), &number, sizeof number);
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

struct Row {
  std::string name;
  std::function<double()> measure;
  std::size_t peer;  // the row that it is compared with
  std::string target{};
  std::vector<double> results{};
  std::vector<double> ratios{};
};

}  // namespace

void report_workers(int rounds) {
  constexpr std::uint64_t trial = 200000000;
  const auto steps = static_cast<std::uint64_t>(trial / 1000.0 / seconds_of([] { compute(trial); }));
  const workers::Job collecting{.collect = [](const workers::Event& /*result*/) {}};
  std::vector<Row> rows{
      {"1 ms events/s, 2 independent", [&] { return independent_rate(4000, steps); }, 0},
      {"1 ms events/s, 2 workers", [&] { return pool_rate(4000, steps); }, 0, "0.97 or more"},
      {"the same, ordered shared writer",
       [&] { return pool_rate(4000, steps, {.ordered = true}, collecting); }, 0},
      {"empty events/ms, message_queue", [] { return message_queue_rate(500000) / 1e3; }, 3},
      {"empty events/ms, single events", [] { return pool_rate(5000000, 0) / 1e3; }, 3, "3 or more"},
      {"empty events/ms, chunks of 64",
       [] { return pool_rate(5000000, 0, {.strategy = workers::Strategy::chunks(64)}) / 1e3; }, 3},
      {"peak MB, 4 finalise at once", [&] { return peak_mb(4, steps); }, 6},
      {"peak MB, 1 finalises at a time", [&] { return peak_mb(1, steps); }, 6}};
  for (int round = 0; round < rounds; ++round) {
    for (Row& row : rows) {
      row.results.push_back(row.measure());
      row.ratios.push_back(row.results.back() / rows[row.peer].results.back());
    }
  }
  std::cout << "\nWORKER POOLS                           MEDIAN    LEAST     MOST   RATIO  TO\n"
            << std::fixed;
  for (const Row& row : rows) {
    std::cout << std::left << std::setw(36) << row.name << std::right << std::setprecision(0);
    for (const double value :
         {median(row.results), std::ranges::min(row.results), std::ranges::max(row.results)})
      std::cout << std::setw(9) << value;
    if (&row != &rows[row.peer])
      std::cout << std::setprecision(3) << std::setw(8) << median(row.ratios) << "  " << rows[row.peer].name;
    std::cout << (row.target.empty() ? "" : " (target: " + row.target + ")") << '\n';
  }
}

}  // namespace bench
