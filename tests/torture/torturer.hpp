// The torturer kills workers and the daemon at random. It works in rounds, so that the ledger stays small
// however long the run. A round ends with empty queues and an audit. The daemon and the session go on.
#pragma once

#include <cstdint>
#include <random>

#include "crew.hpp"
#include "replay.hpp"
#include "support/daemon.hpp"

namespace torture {

struct Settings {
  shmbroker::Link link = shmbroker::Link::ring;
  std::uint64_t kills = 10000;
  std::uint64_t daemon_kills = 0;
  std::uint32_t seed = 1;
  Plant plant = Plant::none;
  bool of_runs = false;
};

class Torturer {
 public:
  explicit Torturer(const Settings& settings);

  /// Throws at the end of the first round that has a fault.
  Totals run();

 private:
  void run_round(Plant plant);
  void kill_at_random(Crew& crew, Ledger& ledger);
  void kill_volley(Crew& crew, std::uint64_t count);
  static void await_plant(Crew& crew, Ledger& ledger, Plant plant);
  static void wind_down(Crew& crew, Ledger& ledger);
  static void check_memory(Plant plant);

  Settings settings_;
  testing::Daemon daemon_{{.config = R"({"log_level": "error"})", .restarts = true}};
  Inspector inspector_{daemon_.socket()};
  std::mt19937 random_;
  std::uint64_t kills_ = 0;
  std::uint64_t daemon_kills_ = 0;
  Totals totals_;
};

}  // namespace torture
