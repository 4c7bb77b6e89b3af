#pragma once

#include <shmbroker/timeframe.hpp>

namespace shmtimeframe {

using namespace shmbroker;
using namespace shmbroker::timeframe;

struct Arguments {
  bool json = false;
  bool check = false;
};

/// Plays the role to its end, prints its report, and returns the exit status.
int play(const Topology& topology, Place place, const Arguments& arguments);

}  // namespace shmtimeframe
