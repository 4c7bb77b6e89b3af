// Committed memory against live bytes, for each distribution of sizes and each order of release.
#include <cmath>
#include <deque>
#include <random>

#include "drivers/port.hpp"

namespace bench {
namespace {

using namespace shmbroker;

constexpr std::size_t most_live = 256 * mib;
constexpr std::size_t allocations = 200'000;

/// Gives a size for a draw from 0 to 1, and the share of the run that is over.
using Distribution = double (*)(double draw, double progress);
/// Gives the index of the held message to release. The oldest is first.
using Order = std::size_t (*)(std::size_t held, std::uint64_t draw);

Figures measure_footprint(Distribution distribution, Order order) {
  static int runs = 0;
  const std::string name = "shmbench-footprint-" + std::to_string(++runs);
  Session session = Session::open(name, {.size = 4 * gib});
  Sender out = session.sender("events");
  Node node = Node::connect();
  std::mt19937_64 random(1);
  std::deque<Message> held;
  std::uint64_t live = 0;
  std::uint64_t peak = 0;
  std::uint64_t committed = 0;
  double seconds = 0;
  for (std::size_t done = 0; done < allocations;) {
    const auto start = Clock::now();
    for (const std::size_t end = done + allocations / 100; done < end; ++done) {
      const auto size = static_cast<std::size_t>(
          distribution(std::generate_canonical<double, 53>(random), static_cast<double>(done) / allocations));
      while (live + size > most_live) {
        const std::size_t index = order(held.size(), random());
        if (index != 0) std::swap(held[index], held.back());
        live -= (index == 0 ? held.front() : held.back()).size();
        index == 0 ? held.pop_front() : held.pop_back();
      }
      held.push_back(out.allocate(size));
      peak = std::max(peak, live += size);
    }
    seconds += seconds_since(start);
    committed = std::max(committed, node.session(name).committed_bytes);
  }
  return {{"committed_mib", static_cast<double>(committed) / mib},
          {"bound_mib", 1.5 * static_cast<double>(peak) / mib + 64},
          {"million_per_s", allocations / 1e6 / seconds},
          {"daemon_requests", static_cast<double>(session.counter(Counter::daemon_requests))}};
}

}  // namespace

Suite footprint_suite() {
  const std::vector<std::pair<std::string, Distribution>> distributions{
      {"64 KiB", [](double /*draw*/, double /*progress*/) { return 65536.0; }},
      {"64 B to 16 MiB", [](double draw, double /*progress*/) { return std::exp2(6 + 18 * draw); }},
      {"1 B to 8 KiB", [](double draw, double /*progress*/) { return 1 + 8191 * draw; }},
      {"headers and frames", [](double draw, double /*progress*/) { return draw < 0.9 ? 128 : 4e6 * draw; }},
      {"falling from 4 MiB", [](double /*draw*/, double progress) { return std::exp2(22 - 11 * progress); }},
      {"rising to 4 MiB", [](double /*draw*/, double progress) { return std::exp2(11 + 11 * progress); }}};
  const std::vector<std::pair<std::string, Order>> orders{
      {"oldest first", [](std::size_t /*held*/, std::uint64_t /*draw*/) -> std::size_t { return 0; }},
      {"newest first", [](std::size_t held, std::uint64_t /*draw*/) { return held - 1; }},
      {"at random", [](std::size_t held, std::uint64_t draw) -> std::size_t { return draw % held; }}};
  Suite suite{.name = "footprint",
              .title = "committed memory with up to 256 MiB alive",
              .figures = {"committed_mib", "bound_mib", "million_per_s", "daemon_requests"},
              .by_placement = false};
  for (const auto& distribution : distributions) {
    for (const auto& order : orders) {
      const std::string name = distribution.first + ", " + order.first;
      suite.cases.push_back(
          {.name = name, .unpinned = [=] { return measure_footprint(distribution.second, order.second); }});
      suite.ratios.push_back({name, name, std::nullopt, 1, "committed_mib", "bound_mib"});
    }
  }
  return suite;
}

}  // namespace bench
