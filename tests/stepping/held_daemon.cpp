#include "held_daemon.hpp"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdint>
#include <stdexcept>

#include "os/fd.hpp"
#include "tracing.hpp"

namespace stepping {
namespace {

bool is_epoll_wait(std::uint64_t call) {
#ifdef SYS_epoll_wait
  if (call == SYS_epoll_wait) return true;
#endif
#ifdef SYS_epoll_pwait2
  if (call == SYS_epoll_pwait2) return true;
#endif
  return call == SYS_epoll_pwait;
}

}  // namespace

HeldDaemon::HeldDaemon(pid_t pid) : pid_(pid) {
  shmbroker::os::check(::ptrace(PTRACE_SEIZE, pid_, nullptr, long{PTRACE_O_TRACESYSGOOD}),
                       "trace the daemon");
  shmbroker::os::check(::ptrace(PTRACE_INTERRUPT, pid_, nullptr, nullptr), "stop the daemon");
  wait_for_stop(pid_);
  advance();
}

HeldDaemon::~HeldDaemon() { ::ptrace(PTRACE_DETACH, pid_, nullptr, nullptr); }

void HeldDaemon::advance() const {
  constexpr int at_system_call = SIGTRAP | 0x80;  // as PTRACE_O_TRACESYSGOOD marks it
  for (;;) {
    shmbroker::os::check(::ptrace(PTRACE_SYSCALL, pid_, nullptr, nullptr), "resume the daemon");
    if (const int signal = WSTOPSIG(wait_for_stop(pid_)); signal != at_system_call)
      throw std::runtime_error("the daemon got signal " + std::to_string(signal));
    __ptrace_syscall_info call{};
    shmbroker::os::check(::ptrace(PTRACE_GET_SYSCALL_INFO, pid_, sizeof call, &call), "examine the daemon");
    if (call.op == PTRACE_SYSCALL_INFO_ENTRY && is_epoll_wait(call.entry.nr)) return;
  }
}

}  // namespace stepping
