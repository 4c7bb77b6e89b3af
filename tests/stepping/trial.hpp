// One kill: brings the victim of a fresh Scene to a place in its act, kills it there, and audits the session.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scene.hpp"

namespace stepping {

/// How far the victim has come. A plain count of instructions would not name the same place twice, because
/// malloc, libzmq and the clock take more of them at some times than at others. The changes are always the
/// same.
struct Place {
  unsigned changes = 0;       // of the control memory
  unsigned system_calls = 0;  // since the last change
  unsigned instructions = 0;  // since the last change or system call
};

/// The way that the victim went: a point before its first instruction, and one after each.
struct Trace {
  struct Point {
    Place place;
    std::uintptr_t address = 0;  // of the next instruction
  };
  std::vector<Point> points;
  std::optional<std::size_t> served_at;  // the point at which the sink answered
  bool is_complete = false;              // the act came to its end
};

struct Trial {
  Trace trace;
  std::string outcome;
};

/// Single-steps the victim until it is at the target or past it, or at the end of the act.
Trial kill_after_steps(testing::Daemon& daemon, const Scenario& scenario, Place target);

/// Lets the victim run to a breakpoint at that point of an earlier trace, which is far quicker than stepping.
/// It may go another way this time. Then there is no outcome if it never comes to the breakpoint, and that of
/// some other point if it comes there sooner or later.
std::optional<std::string> kill_at_breakpoint(testing::Daemon& daemon, const Scenario& scenario,
                                              const Trace& trace, std::size_t point);

}  // namespace stepping
