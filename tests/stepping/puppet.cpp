#include "puppet.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>

#include "support/process.hpp"
#include "tracing.hpp"

namespace stepping {
namespace {

// A signal stops a traced process and goes to the tracer first. The test never passes one on.
constexpr int idle_signal = SIGUSR1;
constexpr int pause_signal = SIGUSR2;

void require_signal(int got, int expected) {
  if (got == expected) return;
  throw std::runtime_error(got == SIGALRM ? "a puppet hangs" : "a puppet got signal " + std::to_string(got));
}

}  // namespace

Puppet::Puppet() {
  void* memory = ::mmap(nullptr, sizeof(Mailbox), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) os::throw_errno("map a mailbox");
  mailbox_ = new (memory) Mailbox;
  pid_ = os::check(::fork(), "fork");
  if (pid_ == 0) obey();
  expect_stop(idle_signal);
}

Puppet::~Puppet() {
  kill();
  ::munmap(mailbox_, sizeof(Mailbox));
}

void Puppet::obey() const {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) ::_exit(1);
  for (Hands hands;;) {
    ::alarm(testing::patience.count());  // so that an act that hangs fails the test
    static_cast<void>(::raise(idle_signal));
    try {
      mailbox_->is_acting = true;
      mailbox_->invoke(mailbox_->act.data(), hands);
    } catch (const std::exception& error) {
      std::string_view(error.what()).copy(mailbox_->error.data(), mailbox_->error.size() - 1);
    }
    mailbox_->is_acting = false;
    mailbox_->answer = hands.answer;
  }
}

std::uint64_t Puppet::finish() {
  expect_stop(idle_signal);
  is_running_ = false;
  check_error();
  return mailbox_->answer;
}

void Puppet::pause() const {
  ::kill(pid_, pause_signal);
  expect_stop(pause_signal);
}

void Puppet::resume() const { os::check(::ptrace(PTRACE_CONT, pid_, nullptr, nullptr), "resume a puppet"); }

Step Puppet::step() {
  const Step made = step_once();
  check_error();
  return mailbox_->is_acting ? made : Step::finished;
}

bool Puppet::run_to(std::uintptr_t address, std::size_t visits) {
  if (!set_breakpoint(pid_, address)) return false;
  for (; visits != 0; --visits) {
    resume();
    const int signal = WSTOPSIG(wait_for_stop(pid_));
    check_error();
    if (signal != idle_signal) require_signal(signal, SIGTRAP);
    if (!mailbox_->is_acting) return false;
  }
  return true;
}

void Puppet::kill() {
  if (!is_alive()) return;
  ::kill(pid_, SIGKILL);
  os::restarting([&] { return ::waitpid(pid_, nullptr, 0); });
  pid_ = 0;
}

Step Puppet::step_once() {
  os::check(::ptrace(PTRACE_SINGLESTEP, pid_, nullptr, nullptr), "single-step a puppet");
  expect_stop(SIGTRAP);
  siginfo_t trap{};
  os::check(::ptrace(PTRACE_GETSIGINFO, pid_, nullptr, &trap), "examine a puppet");
  address_ = reinterpret_cast<std::uintptr_t>(trap.si_addr);
  // The processor reports the end of an ordinary step. After a system call the kernel does, with another
  // code.
  return trap.si_code == TRAP_TRACE ? Step::instruction : Step::system_call;
}

void Puppet::expect_stop(int signal) const { require_signal(WSTOPSIG(wait_for_stop(pid_)), signal); }

void Puppet::check_error() const {
  if (mailbox_->error[0] != 0)
    throw std::runtime_error(std::string("a puppet failed: ") + mailbox_->error.data());
}

}  // namespace stepping
