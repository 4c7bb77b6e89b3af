// The processes of a case, each pinned to a core. The harness talks to one through its standard input and
// output:
//
//   side:    "ready"
//   harness: "go"                     all sides run one slice together
//   side:    "NAME VALUE NAME VALUE"  its figures, or an empty line; of two with one name, the lower counts
//   harness: "go" again, or "end"
//
// Sides sleep between slices, so the probe has their cores to itself right before and after each.
#pragma once

#include <sys/types.h>

#include "harness/suite.hpp"

namespace bench {

/// For a driver that is set up: runs `slice` whenever the harness asks.
void serve(const std::function<Figures()>& slice);

/// Starts the case's sides, and adds up to `slices` samples. With `by_placement`, a slice during which the
/// cores moved is left out.
void run_case(Case& measured, int slices, bool by_placement);

/// Turns this process into a program.
[[noreturn]] void become(std::vector<std::string> words);
/// Starts a program, whose output is dropped. It ends with this process.
pid_t start_program(std::vector<std::string> words);
void stop_program(pid_t pid);

}  // namespace bench
