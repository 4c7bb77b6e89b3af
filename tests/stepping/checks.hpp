// What the test files of this folder share.
#pragma once

#include <functional>

#include "support/catch.hpp"
#include "sweep.hpp"
#include "tracing.hpp"

#define SKIP_UNLESS_TRACEABLE() SKIP_UNLESS(::stepping::can_trace(), "this process may not use ptrace")

namespace stepping {

/// For a test with the tag [!shouldfail]. Catch takes any failure of such a test for the expected one, so
/// this fails only if the outcomes are exactly the known `wrong` ones. If they are right, if they are wrong
/// in another way or if `observe` throws, it lets the test pass, which Catch then reports as an error.
///
/// When the fault is mended, drop the tag and compare with `right`.
inline void fails_as_known(const std::function<Outcomes()>& observe, const Outcomes& right,
                           const Outcomes& wrong) {
  if (!can_trace()) FAIL("skipped, because this process may not use ptrace");
  Outcomes outcomes;
  try {
    outcomes = observe();
  } catch (const std::exception& error) {
    WARN("this is not the known fault: " << error.what());
    return;
  }
  if (outcomes == wrong) {
    CHECK(outcomes == right);
  } else {
    WARN((outcomes == right ? "the fault is mended: " : "this is not the known fault: ")
         << Catch::Detail::stringify(outcomes));
  }
}

// Preparations that many scenarios share.

inline void holds_one_of_its_own(Scene& scene) { scene.give(1); }

inline void holds_two_of_its_own(Scene& scene) {
  scene.give(1, 0);
  scene.give(2, 1);
}

inline void has_one_queued(Scene& scene) { scene.feed(1); }

inline void has_two_queued(Scene& scene) { scene.feed(2); }

inline void has_received_one(Scene& scene) {
  scene.feed(1);
  scene.victim.run(acts::receive);
}

inline void has_received_two(Scene& scene) {
  scene.feed(2);
  scene.victim.run(acts::receive_both);
}

/// The word in an outcome for a message that the victim has received from such a queue and still holds.
inline std::string fate_on(Way queue) { return queue == Way::redeliver ? "redelivered" : "lost"; }

}  // namespace stepping
