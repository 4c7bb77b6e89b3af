// What the test files of this folder share.
#pragma once

#include "support/catch.hpp"
#include "sweep.hpp"
#include "tracing.hpp"

#define SKIP_UNLESS_TRACEABLE() SKIP_UNLESS(::stepping::can_trace(), "this process may not use ptrace")

/// Declares `link` and `framing`, and runs the test for each way that a handle can take.
#define FOR_EACH_PATH()                                    \
  const int path = GENERATE(0, 1, 2);                      \
  const Link link = path == 0 ? Link::ring : Link::zeromq; \
  const Framing framing = path == 2 ? Framing::every_handle : Framing::to_wake

namespace stepping {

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
