// The cores that the sides run on, and how far apart they are.
#pragma once

#include "harness/suite.hpp"

namespace bench {

/// How many this program was started with. `taskset` chooses them.
int core_count();

/// Pins the calling thread. Side 0 has the first core to itself; the others go round the rest.
void pin(int side);

/// How long a cache line takes, one way, between the cores of sides 0 and 1 just now.
double probe_ns();

/// Two threads of one core are close. Cores that share a cache are near, and those on different dies or
/// sockets far.
constexpr Placement placement_of(double probe) {
  if (probe < 40) return Placement::close;
  return probe < 150 ? Placement::near : Placement::far;
}

}  // namespace bench
