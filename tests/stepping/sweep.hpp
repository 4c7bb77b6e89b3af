// Kills a client at one place after another inside a call of the SDK, each time in a fresh session.
//
// Its peers and the daemon know of a client only through shared memory and system calls. So a kill can differ
// from one an instruction earlier only if that instruction changed the session's control memory or made a
// system call, and by default those are the places. With SHMBROKER_TEST_LONG=1 in the environment, it is then
// also killed after every single instruction, which must end as the kill after the last change did.
#pragma once

#include <string>
#include <vector>

#include "scene.hpp"

namespace stepping {

using Outcomes = std::vector<std::string>;

/// The outcomes of Scene::audit, from a kill before the act's first instruction to one after its last. An
/// outcome is listed again only if another came in between. So a test that compares the list checks that no
/// kill has a wrong outcome, that no later kill undoes an earlier result, and that the sweep passed every
/// instruction that decides one.
Outcomes sweep(const Scenario& scenario);

/// Whether `./dev long` runs the tests.
bool is_long_run();

}  // namespace stepping
