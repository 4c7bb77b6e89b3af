// Workers of different speeds on one queue. They sleep for their work, so their number needs no cores.
#include <future>

#include "drivers/port.hpp"

namespace bench {
namespace {

using namespace shmbroker;
using namespace std::chrono_literals;
using Costs = std::vector<std::chrono::milliseconds>;

constexpr std::uint64_t events_per_fast_worker = 1500;

/// Gives the time that it has worked, and how many events that was for.
std::pair<double, double> work(Receiver in, std::chrono::milliseconds cost) {
  double seconds = 0;
  double events = 0;
  for (; const Result<Message> event = in.receive(); ++events) {
    const auto start = Clock::now();
    std::this_thread::sleep_for(cost);
    seconds += seconds_since(start);
  }
  return {seconds, events};
}

/// The ideal is the sum of the workers' own rates, as measured, since a sleep lasts longer than it is asked
/// to.
Figures share_queue(const Costs& costs, const ChannelOptions& options) {
  std::vector<std::future<std::pair<double, double>>> workers;
  for (const auto cost : costs)
    workers.push_back(std::async(std::launch::async, work, open_session().receiver("events", options), cost));
  Sender out = open_session().sender("events", options);
  const std::uint64_t events =
      events_per_fast_worker * static_cast<std::uint64_t>(std::ranges::count(costs, 1ms));
  const auto start = Clock::now();
  for (std::uint64_t number = 0; number < events; ++number) send_number(out, kib, number);
  out.close();
  double ideal = 0;
  for (auto& worker : workers) {
    const auto [seconds, done] = worker.get();
    ideal += done / seconds;
  }
  const double rate = static_cast<double>(events) / seconds_since(start);
  return {{"of_ideal", rate / ideal}, {"per_s", rate}};
}

}  // namespace

Suite uneven_suite() {
  const auto mix = [](const std::string& name, const Costs& costs, const ChannelOptions& options) {
    return Case{.name = name, .unpinned = [=] { return share_queue(costs, options); }};
  };
  return {.name = "uneven",
          .title = "workers that need 1 ms or 50 ms for an event",
          .figures = {"of_ideal", "per_s"},
          .cases = {mix("1 fast, 1 slow", {1ms, 50ms}, {}),
                    mix("1 fast, 4 slow", {1ms, 50ms, 50ms, 50ms, 50ms}, {}),
                    mix("4 fast, 4 slow", {1ms, 1ms, 1ms, 1ms, 50ms, 50ms, 50ms, 50ms}, {}),
                    mix("1 fast, 1 slow, 32 deep", {1ms, 50ms}, {.capacity = 32}),
                    mix("1 fast, 1 slow, 32 deep, no balancing", {1ms, 50ms},
                        {.capacity = 32, .balance = false})},
          .by_placement = false};
}

}  // namespace bench
