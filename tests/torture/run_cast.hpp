// The torture of runs.
//
//   readouts --events--> workers --results--> writer
//                |          ^
//          taps, recorder   +--calibration-- calibrator
//
// Both queues redeliver, and carry marks that count the runs. Each message says which run it belongs to, so
// whoever receives it checks at once that it is on the right side of every mark. Workers check that the
// calibrations, which are retained, come with no gap and no duplicate. In the end, every event that was sent
// must have reached the writer.
#pragma once

#include <array>
#include <atomic>

#include "torturer.hpp"

namespace torture::runs {

enum class Part : std::uint8_t { readout, calibrator, worker, writer, sampler, onlooker, recorder };

constexpr std::array crew{Part::readout, Part::readout, Part::calibrator, Part::worker,   Part::worker,
                          Part::worker,  Part::writer,  Part::sampler,    Part::onlooker, Part::recorder};
constexpr std::size_t retained_calibrations = 3;
constexpr std::size_t region_size = 64 * testing::kib;

/// Shared by all, outside the session. It starts as zeroes.
struct Books {
  static constexpr std::uint64_t most = 1U << 24U;

  std::atomic<std::uint64_t> events;        // that have a name
  std::atomic<std::uint64_t> calibrations;  // that have a number
  std::atomic<std::uint64_t> calibrated;    // 1 + the last whose send has returned
  std::atomic<std::uint64_t> written;       // the sign of progress
  std::atomic<std::uint64_t> closed_run;    // the highest mark that a writer has seen
  std::atomic<Plant> plant;
  std::array<std::atomic<bool>, most> is_sent;
  std::array<std::atomic<bool>, most> has_arrived;
  std::array<std::atomic<bool>, most>
      is_broadcast;  // of a calibration; one whose sender died may reach only some
};

/// Until it is killed, or throws for a fault.
[[noreturn]] void play(Books& books, std::size_t place, shmbroker::Link link, std::uint32_t seed);

/// Throws at the first fault.
void run_all(const Settings& settings);

}  // namespace torture::runs
