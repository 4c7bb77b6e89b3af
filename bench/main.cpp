// shmbench: every case once per round, so that a change in the machine hits all alike. A ratio is taken
// within each round, and the table gives the medians.
#include <CLI/CLI.hpp>
#include <iomanip>
#include <iostream>
#include <map>

#include "drivers.hpp"

namespace bench {
namespace {

using shmbroker::Link;
using shmbroker::Wait;

struct Case {
  std::string name;
  Measure measure;
  std::size_t size;
  Driver driver;
  std::string peer{};  // the case that it is compared with
  std::string target{};
  std::vector<double> results{};
};

Driver link(Link kind, Wait wait, std::size_t capacity) {
  return
      [=](Setup setup) { return shmbroker_link(setup, {.link = kind, .capacity = capacity, .wait = wait}); };
}

void add_fan_out_cases(std::vector<Case>& cases, Link kind) {
  constexpr std::size_t mib = std::size_t{1} << 20U;
  const std::string name = kind == Link::ring ? "ring" : "zeromq";
  const shmbroker::ChannelOptions options{.link = kind, .capacity = 128};
  const Driver region = [=](Setup setup) { return shmbroker_region(setup, options); };
  const Driver broadcast = [=](Setup setup) { return shmbroker_broadcast(setup, options); };
  const std::string plain = name + ", 128 plain, 1 MiB";
  cases.push_back({plain, Measure::rate, mib, link(kind, Wait::adaptive, 128)});
  cases.push_back({name + ", 128 region blocks, 1 MiB", Measure::rate, mib, region, plain, "0.5 or more"});
  const std::string small = name + ", broadcast to 2, 64 B";
  cases.push_back({small, Measure::rate, 64, broadcast});
  cases.push_back({name + ", broadcast to 2, 1 MiB", Measure::rate, mib, broadcast, small, "about 1"});
  cases.push_back({name + ", broadcast to 2, 8 MiB", Measure::rate, 8 * mib, broadcast, small, "about 1"});
  cases.push_back({name + ", lone block there and back", Measure::latency, mib, region});
}

void add_network_cases(std::vector<Case>& cases) {
  const auto add = [&](const std::string& name, Driver driver, const std::string& peer = "",
                       const std::string& target = "") {
    cases.push_back({name, Measure::bandwidth, std::size_t{16} << 20U, std::move(driver), peer, target});
  };
  const auto over = [](const char* transport, bool lands) {
    return [=](Setup setup) { return shmbroker_transport(setup, transport, lands); };
  };
  add("tcp, bare libzmq", bare_zeromq_tcp);
  add("tcp, zeromq", over("zeromq", false), "tcp, bare libzmq", "0.9 or more");
  add("tcp, nanomsg", over("nanomsg", false), "tcp, bare libzmq");
  add("tcp, zeromq into shared memory", over("zeromq", true));
  add("tcp, ofi into shared memory", over("ofi", true), "tcp, zeromq into shared memory", "1.3 or more");
}

std::vector<Case> all_cases(const Driver& iceoryx) {
  std::vector<Case> cases{{"floor, bare ring", Measure::rate, 64, bare_ring},
                          {"bare ZeroMQ, 32 B", Measure::rate, 32, bare_zeromq}};
  for (const std::size_t size : {std::size_t{64}, std::size_t{1} << 20U}) {
    const std::string suffix = size == 64 ? ", 64 B" : ", 1 MiB";
    cases.push_back({"iceoryx" + suffix, Measure::rate, size, iceoryx});
    cases.push_back({"shmbroker ring" + suffix, Measure::rate, size, link(Link::ring, Wait::spin, 1024),
                     "iceoryx" + suffix, "10 or more"});
    cases.push_back({"shmbroker zeromq" + suffix, Measure::rate, size,
                     link(Link::zeromq, Wait::adaptive, 1024), "bare ZeroMQ, 32 B", "0.6 or more"});
  }
  cases.push_back({"floor, cache line", Measure::latency, 64, cache_line});
  for (const std::size_t size : {std::size_t{64}, std::size_t{1} << 20U}) {
    const std::string suffix = size == 64 ? ", 64 B" : ", 1 MiB";
    cases.push_back({"iceoryx spinning" + suffix, Measure::latency, size, iceoryx, "floor, cache line"});
    cases.push_back({"shmbroker ring spinning" + suffix, Measure::latency, size,
                     link(Link::ring, Wait::spin, 1024), "floor, cache line", "3 or less"});
  }
  cases.push_back(
      {"shmbroker ring blocking, 64 B", Measure::latency, 64, link(Link::ring, Wait::block, 1024)});
  cases.push_back({"bare ZeroMQ blocking, 32 B", Measure::latency, 32, bare_zeromq});
  cases.push_back({"shmbroker zeromq, adaptive, 64 B", Measure::latency, 64,
                   link(Link::zeromq, Wait::adaptive, 1024), "bare ZeroMQ blocking, 32 B"});
  for (const Link kind : {Link::ring, Link::zeromq}) add_fan_out_cases(cases, kind);
  add_network_cases(cases);
  return cases;
}

void print(const std::vector<Case>& cases, Measure measure) {
  const auto index = static_cast<std::size_t>(measure);
  const double scale = std::array{1e-6, 1.0, 1e-9}.at(index);
  std::cout << '\n'
            << std::left << std::setw(36)
            << std::array{"RATE, million messages a second", "LATENCY, ns, p50 of round trip / 2",
                          "BANDWIDTH, GB/s, 16 MiB messages"}
                   .at(index)
            << std::right << std::setw(9) << "MEDIAN" << std::setw(9) << "LEAST" << std::setw(9) << "MOST"
            << std::setw(8) << "RATIO"
            << "  TO\n";
  for (const Case& row : cases) {
    if (row.measure != measure) continue;
    std::cout << std::left << std::setw(36) << row.name << std::right << std::fixed
              << std::setprecision(measure == Measure::latency ? 0 : 2);
    if (row.results.empty()) {
      std::cout << "  not installed\n";
      continue;
    }
    for (const double value :
         {median(row.results), std::ranges::min(row.results), std::ranges::max(row.results)}) {
      std::cout << std::setw(9) << value * scale;
    }
    const auto peer = std::ranges::find(cases, row.peer, &Case::name);
    if (peer != cases.end() && !peer->results.empty()) {
      std::vector<double> ratios(row.results.size());
      std::ranges::transform(row.results, peer->results, ratios.begin(), std::divides());
      std::cout << std::setprecision(2) << std::setw(8) << median(ratios) << "  " << row.peer;
      if (!row.target.empty()) std::cout << " (target: " << row.target << ")";
    }
    std::cout << '\n';
  }
}

void report_links(int rounds, double seconds, const std::string& only) {
  Driver iceoryx;
#ifdef SHMBENCH_ICEORYX
  const Iceoryx iceoryx_daemon;
  iceoryx = Iceoryx::measure;
#endif
  std::vector<Case> cases = all_cases(iceoryx);
  std::erase_if(cases, [&](const Case& row) { return row.name.find(only) == std::string::npos; });
  for (int round = 1; round <= rounds; ++round) {
    std::cerr << "round " << round << " of " << rounds << '\n';
    for (Case& row : cases) {
      if (row.driver)
        row.results.push_back(row.driver({row.measure, row.size, std::chrono::duration<double>(seconds)}));
    }
  }
  for (const Measure measure : {Measure::rate, Measure::latency, Measure::bandwidth}) print(cases, measure);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  CLI::App app("Measures shmbroker beside its peers. Run it under `shmctl run`, on a quiet machine.",
               "shmbench");
  int rounds = 5;
  double seconds = 0.25;
  std::string only;
  app.add_option("--rounds", rounds, "How often each case runs")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  app.add_option("--seconds", seconds, "How long each run is measured")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  app.add_option("--only", only, "Only the cases whose name has this text, or \"workers\" or \"daemon\"");
  CLI11_PARSE(app, argc, argv);
  if (only != "daemon" && only != "workers") bench::report_links(rounds, seconds, only);
  if (only.empty() || only == "workers") bench::report_workers(rounds);
  if (only.empty() || only == "daemon") {
    std::cout << "\nTHE DAEMON\n";
    bench::report_node();
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "shmbench: " << error.what() << '\n';
  return 1;
}
