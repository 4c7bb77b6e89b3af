// What the tests of this folder need from the kernel to control another process.
#pragma once

#include <sched.h>
#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace stepping {

/// Whether this process may trace its children. Containers and security modules can forbid that.
bool can_trace();

/// Waits until a traced child stops, and returns the status that waitpid gave. Throws if it ends instead.
int wait_for_stop(pid_t child);

/// Makes the first thread of a stopped child stop with SIGTRAP before it executes that address. It uses a
/// debug register, so the child's code and its other threads stay as they are. False on processors other than
/// x86-64, and where the kernel refuses.
bool set_breakpoint(pid_t child, std::uintptr_t address);

/// Waits until every thread of these processes, apart from the calling one, is asleep or stopped at the same
/// time. Then nothing is on its way between them, not even inside the threads of libzmq.
void wait_until_quiet(const std::vector<pid_t>& processes);

/// While it lives, this thread and a child run on one core. They take turns at each single step, which costs
/// several times as much if one has to wake the other on another core.
class SameCore {
 public:
  explicit SameCore(pid_t child);
  SameCore(const SameCore&) = delete;
  SameCore& operator=(const SameCore&) = delete;
  ~SameCore();

 private:
  cpu_set_t before_{};
};

}  // namespace stepping
