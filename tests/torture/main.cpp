// The torture test. Workers pass messages in a session that is too small for them, while they and the daemon
// are killed at random. Then every message must be accounted for by name, and the daemon's counts of lost and
// redelivered messages must equal what those names add up to.
//
//   cast.hpp       the roles and the channels
//   ledger.hpp     the record of what everyone meant to do, and did
//   worker.hpp     what the tortured processes do, with producer.cpp and receivers.cpp
//   torturer.hpp   the rounds; crew.hpp makes the kills, and inspector.hpp reads a victim's tickets
//   audit.hpp      the checks, with one file for each pattern
//   plants.hpp     faults that are committed on purpose
//
// With `--cast runs` it tortures marks, retained messages, taps and descriptors instead: see run_cast.hpp.
//
// The seed fixes the random choices. Where a kill lands is up to the scheduler.
#include <iostream>
#include <map>

#include "audit.hpp"
#include "run_cast.hpp"
#include "torturer.hpp"

namespace {

[[noreturn]] void throw_usage() {
  std::string text =
      "usage: torture [--cast messages|runs] [--link ring|zeromq] [--kills N] [--daemon-kills N] [--seed N] "
      "[--plant NAME]\nplants:";
  for (const auto& [name, plant] : torture::plant_names) text.append(" ").append(name);
  throw std::invalid_argument(text);
}

torture::Settings parse_settings(int argc, char** argv) {
  std::map<std::string, std::string> options{{"--cast", "messages"}, {"--link", "ring"},
                                             {"--kills", "10000"},   {"--daemon-kills", "0"},
                                             {"--seed", "1"},        {"--plant", "none"}};
  for (int i = 1; i < argc; i += 2) {
    if (!options.contains(argv[i]) || i + 1 == argc) throw_usage();
    options[argv[i]] = argv[i + 1];
  }
  const std::string link = options["--link"];
  const auto* const plant = std::ranges::find_if(
      torture::plant_names, [&](const auto& entry) { return entry.first == options["--plant"]; });
  if ((link != "ring" && link != "zeromq") || plant == torture::plant_names.end()) throw_usage();
  if (options["--cast"] != "messages" && options["--cast"] != "runs") throw_usage();
  for (const auto& [name, value] : options) std::cout << name << ' ' << value << ' ';
  std::cout << std::endl;
  return {.link = link == "ring" ? shmbroker::Link::ring : shmbroker::Link::zeromq,
          .kills = std::stoull(options["--kills"]),
          .daemon_kills = std::stoull(options["--daemon-kills"]),
          .seed = static_cast<std::uint32_t>(std::stoul(options["--seed"])),
          .plant = plant->second,
          .of_runs = options["--cast"] == "runs"};
}

}  // namespace

int main(int argc, char** argv) try {
  const torture::Settings settings = parse_settings(argc, argv);
  settings.of_runs ? torture::runs::run_all(settings)
                   : torture::print(std::cout, torture::Torturer(settings).run());
  return 0;
} catch (const std::exception& error) {
  std::cerr << "torture: " << error.what() << '\n';
  return 1;
}
