#include "tracing.hpp"

#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <optional>
#include <stdexcept>

#include "support/process.hpp"

namespace stepping {
namespace {

using namespace testing;

/// How often each thread has given up its core, as text. Nothing if one of them is running.
std::optional<std::string> switches_if_asleep(const std::vector<pid_t>& processes) {
  std::string switches;
  for (const pid_t pid : processes) {
    for (const auto& thread : std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/task")) {
      if (thread.path().filename() == std::to_string(::gettid())) continue;
      const std::string status = read_file(thread.path() / "status");
      const std::size_t counts = status.find("voluntary_ctxt_switches");
      if (counts == std::string::npos) return std::nullopt;  // the thread has just ended
      const std::string key = "State:\t";
      const char state = status.at(status.find(key) + key.size());
      if (state == 'R' || state == 'D') return std::nullopt;
      switches += status.substr(counts);
    }
  }
  return switches;
}

}  // namespace

bool can_trace() {
  const pid_t child = os::check(::fork(), "fork");
  if (child == 0) {
    for (;;) ::pause();
  }
  const bool allowed = ::ptrace(PTRACE_SEIZE, child, nullptr, nullptr) == 0;
  ::kill(child, SIGKILL);
  os::restarting([&] { return ::waitpid(child, nullptr, 0); });
  return allowed;
}

int wait_for_stop(pid_t child) {
  // The first look leaves a child that has ended for its owner to collect.
  siginfo_t info{};
  const auto look = [&] { return ::waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOWAIT); };
  os::check(os::restarting(look), "wait for a traced process");
  if (info.si_code != CLD_TRAPPED) throw std::runtime_error("a traced process has ended");
  int status = 0;
  os::restarting([&] { return ::waitpid(child, &status, 0); });
  return status;
}

bool set_breakpoint([[maybe_unused]] pid_t child, [[maybe_unused]] std::uintptr_t address) {
#ifdef __x86_64__
  const auto set_debug_register = [&](std::size_t number, std::uintptr_t value) {
    return ::ptrace(PTRACE_POKEUSER, child, offsetof(user, u_debugreg) + number * sizeof value, value) == 0;
  };
  // Register 0 has the address, and the lowest bit of register 7 turns it on.
  return set_debug_register(0, address) && set_debug_register(7, 1);
#else
  return false;
#endif
}

void wait_until_quiet(const std::vector<pid_t>& processes) {
  // One pass could miss work that moves to a thread which it has looked at already. Two equal passes cannot.
  std::optional<std::string> before;
  for (const auto deadline = os::Clock::now() + patience; os::Clock::now() < deadline; ::sched_yield()) {
    std::optional<std::string> now = switches_if_asleep(processes);
    if (now && now == before) return;
    before = std::move(now);
  }
  throw std::runtime_error("the processes do not come to rest");
}

SameCore::SameCore(pid_t child) {
  os::check(::sched_getaffinity(0, sizeof before_, &before_), "read the cores of this thread");
  cpu_set_t one{};
  CPU_SET(static_cast<std::size_t>(os::check(::sched_getcpu(), "find this core")), &one);
  for (const pid_t pid : {0, child}) ::sched_setaffinity(pid, sizeof one, &one);
}

SameCore::~SameCore() { ::sched_setaffinity(0, sizeof before_, &before_); }

}  // namespace stepping
