// Holds a real daemon between two turns of its event loop, so that a test decides what happens in between.
#pragma once

#include <sys/types.h>

namespace stepping {

/// While it lives, the daemon is stopped under ptrace just before it waits for events.
class HeldDaemon {
 public:
  explicit HeldDaemon(pid_t pid);
  HeldDaemon(const HeldDaemon&) = delete;
  HeldDaemon& operator=(const HeldDaemon&) = delete;
  ~HeldDaemon();

  /// Lets it run until it next waits for events. That is one turn at most: the loop may also wait twice with
  /// no turn in between.
  void advance() const;

 private:
  pid_t pid_;
};

}  // namespace stepping
