// shmbench: each round of a suite runs every case in turn, so that a change in the machine hits all alike.
#include <CLI/CLI.hpp>
#include <cmath>
#include <iostream>

#include <shmbroker/node.hpp>

#include "harness/cores.hpp"
#include "harness/plots.hpp"
#include "harness/report.hpp"
#include "harness/sides.hpp"
#include "suites.hpp"

namespace bench {
namespace {

struct Arguments {
  std::vector<std::string> suites;
  std::vector<std::string> only;
  int rounds = 5;
  int slices = 6;
  double seconds = 0.05;
  std::size_t frames = 1'000'000;
  std::filesystem::path peers;
  std::filesystem::path out;
  bool list = false;
};

std::vector<Suite> chosen_suites(const Arguments& arguments) {
  std::vector<Suite> suites = all_suites(arguments.peers, arguments.frames);
  for (Suite& suite : suites) {
    std::erase_if(suite.cases, [&](const Case& one) {
      const auto is_named = [&](const std::string& text) { return one.name.find(text) != std::string::npos; };
      return !arguments.only.empty() && std::ranges::none_of(arguments.only, is_named);
    });
  }
  std::erase_if(suites, [&](const Suite& suite) {
    return suite.cases.empty() ||
           (!arguments.suites.empty() && std::ranges::count(arguments.suites, suite.name) == 0);
  });
  if (suites.empty()) throw std::runtime_error("--only matches no case; --list shows their names");
  return suites;
}

/// A case that fails is reported and left out from then on, so that a long run keeps its other results.
bool measure(Suite& suite, const Arguments& arguments) {
  const int rounds = suite.once ? 1 : arguments.rounds;
  for (int round = 1; round <= rounds; ++round) {
    std::cerr << suite.name << ": round " << round << " of " << rounds << '\n';
    for (Case& one : suite.cases) try {
        if (one.has_failed) continue;
        one.setup.duration =
            Seconds(arguments.seconds *
                    (one.setup.measure == Measure::cpu || one.setup.measure == Measure::bandwidth ? 5 : 1));
        if (one.only_slice) one.setup.duration = *one.only_slice;
        const bool once = suite.once || one.only_slice;
        if (once) one.warm_ups = 0;
        if (one.unpinned) one.samples.push_back({one.unpinned()});
        if (one.driver) run_case(one, once ? 1 : arguments.slices, suite.by_placement);
      } catch (const std::exception& error) {
        std::cerr << "shmbench: " << suite.name << ": " << one.name << ": " << error.what() << '\n';
        one.has_failed = true;
      }
  }
  return std::ranges::none_of(suite.cases, &Case::has_failed);
}

int run(const Arguments& arguments) {
  std::vector<Suite> done;
  bool is_whole = true;
  for (Suite& suite : chosen_suites(arguments)) {
    if (arguments.list) {
      for (const Case& one : suite.cases) std::cout << suite.name << ": " << one.name << '\n';
      continue;
    }
    if (done.empty()) {
      if (core_count() < 2) throw std::runtime_error("it has one core; give it two or more, with taskset");
      static_cast<void>(shmbroker::Node::connect({.connect_timeout = Seconds(0)}));
      if (!arguments.out.empty()) create_directories(arguments.out);
    }
    is_whole = measure(suite, arguments) && is_whole;
    print_table(std::cout, suite);
    done.push_back(suite);
    if (arguments.out.empty()) continue;
    write_json(arguments.out / "results.json", done);
    if (suite.plot && !write_plot(arguments.out, suite))
      std::cerr << "shmbench: there is no plot of " << suite.name << "; it needs gnuplot, and figures\n";
  }
  return is_whole ? 0 : 1;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  CLI::App app("Measures shmbroker beside its peers. Run it under `shmctl run`, on a quiet machine.",
               "shmbench");
  app.footer("It runs on the first cores that it is given: choose them with taskset.");
  bench::Arguments arguments;
  std::vector<std::string> names;
  for (const bench::Suite& suite : bench::all_suites({}, 1)) names.push_back(suite.name);
  app.add_option("SUITE", arguments.suites, "Default: all")->check(CLI::IsMember(names));
  app.add_option("--only", arguments.only, "Only the cases whose name has this text; may be repeated")
      ->allow_extra_args(false);
  app.add_flag("--list", arguments.list, "Show the cases, and run none");
  app.add_option("--rounds", arguments.rounds, "How often each case is started")
      ->check(CLI::Range(1, 1000))
      ->capture_default_str();
  app.add_option("--slices", arguments.slices, "How often it is then measured")
      ->check(CLI::Range(1, 1000))
      ->capture_default_str();
  app.add_option("--seconds", arguments.seconds,
                 "The length of a slice; five times that for CPU and bandwidth")
      ->check(CLI::Range(0.001, 60.0))
      ->capture_default_str();
  app.add_option("--frames", arguments.frames, "For each case of the study")
      ->check(CLI::Range(1, 50'000'000))
      ->capture_default_str();
  app.add_option("--peers", arguments.peers, "Where bench/peers/build.sh put its drivers")
      ->check(CLI::ExistingDirectory)
      ->type_name("FOLDER");
  app.add_option("--out", arguments.out, "Write results.json and the plots there")->type_name("FOLDER");
  try {
    app.parse(argc, argv);
    if (std::isnan(arguments.seconds))
      throw CLI::ValidationError("--seconds", "give a number from 0.001 to 60");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return bench::run(arguments);
} catch (const std::exception& error) {
  std::cerr << "shmbench: " << error.what() << '\n';
  return 1;
}
