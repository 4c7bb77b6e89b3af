#include "workers/children.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include <shmbroker/text.hpp>

namespace shmbroker::workers::detail {
namespace {

/// Before a fork, so that nothing is printed twice, and before _exit, so that nothing is lost.
void flush_streams() {
  std::cout.flush();
  std::clog.flush();
  static_cast<void>(std::fflush(nullptr));
}

std::string other_threads() {
  std::string names;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    if (task.path().filename() != std::to_string(::syscall(SYS_gettid)) &&
        std::getline(std::ifstream(task.path() / "comm"), name))
      names += (names.empty() ? "" : ", ") + quote(name);
  }
  return names;
}

std::string describe(int status) {
  if (WIFEXITED(status)) return "exited with status " + std::to_string(WEXITSTATUS(status));
  const char* name = ::strsignal(WTERMSIG(status));  // NOLINT(concurrency-mt-unsafe): there is one thread
  return "was killed by signal " + std::to_string(WTERMSIG(status)) + " (" + name + ")";
}

}  // namespace

void die(Seat& seat, const std::string& cause) {
  seat.error.fill('\0');
  (cause.empty() ? "an exception with no text" : cause).copy(seat.error.data(), seat.error.size() - 1);
  flush_streams();
  ::_exit(1);
}

void require_no_threads() {
  // A thread that has just been joined stays listed until the kernel has finished with it.
  for (const auto end = Clock::now() + 200ms; !other_threads().empty() && Clock::now() < end;)
    std::this_thread::sleep_for(1ms);
  if (const std::string names = other_threads(); !names.empty()) {
    throw Error(Errc::conflict,
                "cannot fork workers, because this process has other threads (" + names.substr(0, 400) +
                    "), whose locks would stay taken in a child; end them before `initialise` "
                    "returns, and start them in `start`");
  }
}

Children::Children(Heritage heritage) : heritage_(std::move(heritage)), pids_(heritage_.board.seats.size()) {
  sigset_t watched;
  sigemptyset(&watched);
  sigaddset(&watched, SIGCHLD);
  for (const int signal : {SIGINT, SIGTERM}) {
    struct sigaction action {};
    ::sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&watched, signal);
  }
  signals_ = os::Fd(::signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals_) fail_system("cannot make a signalfd", "raise this process's limit (ulimit -n)");
  // If it were ignored, the kernel would keep no exit status.
  const struct sigaction by_default {};
  ::sigaction(SIGCHLD, &by_default, &child_action_before_);
  ::pthread_sigmask(SIG_BLOCK, &watched, &mask_before_);
}

Children::~Children() {
  kill_all();
  // A second Ctrl-C must not end the caller before it has its report.
  for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0;) {
  }
  restore_signals();
}

void Children::restore_signals() const noexcept {
  ::sigaction(SIGCHLD, &child_action_before_, nullptr);
  ::pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
}

std::string Children::name_of(std::size_t seat) const {
  return seat == heritage_.plan.workers ? "the reader" : "worker " + std::to_string(seat);
}

os::Fd Children::open_log(std::size_t seat) const {
  if (heritage_.plan.log_folder.empty()) return os::Fd();
  const std::string path =
      heritage_.plan.log_folder +
      (seat == heritage_.plan.workers ? "/reader.log" : "/worker-" + std::to_string(seat) + ".log");
  os::Fd log(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!log) fail_system("cannot open the log " + quote(path), "choose another log folder");
  return log;
}

void Children::note(std::size_t seat, const std::string& line) const {
  if (const os::Fd log = open_log(seat))
    ::dprintf(log.get(), "[%s %s]\n", name_of(seat).c_str(), line.c_str());
}

void Children::start(std::size_t seat) {
  require_no_threads();
  Seat& state = heritage_.board.seats[seat];
  state.phase = Phase::starting;
  state.error.front() = '\0';
  const os::Fd log = open_log(seat);
  flush_streams();
  const Offsets offsets;
  const pid_t parent = ::getpid();
  const pid_t pid = ::fork();
  if (pid < 0)
    fail_system("cannot fork " + name_of(seat),
                "use fewer workers, or raise the limits on memory and processes");
  if (pid == 0) live(seat, parent, log, offsets);
  pids_[seat] = pid;
}

void Children::live(std::size_t seat, pid_t parent, const os::Fd& log, const Offsets& offsets) {
  Seat& state = heritage_.board.seats[seat];
  try {
    if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent) ::_exit(1);
    offsets.take_own();
    signals_ = os::Fd();
    restore_signals();
    if (log) {
      for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(log.get(), fd);
      static_cast<void>(std::setvbuf(stdout, nullptr, _IOLBF, 0));  // so that a crash loses no line
    }
    note(seat, "starts as pid " + std::to_string(::getpid()));
    if (seat == heritage_.plan.workers)
      read_all(heritage_);
    else
      work(heritage_, seat);
    flush_streams();
    state.phase = Phase::finished;
    ::_exit(0);  // the caller's destructors are the parent's to run
  } catch (...) {
    die(state, current_cause());
  }
}

Children::News Children::collect() {
  News news;
  for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0;) {
    if (info.ssi_signo != SIGCHLD) news.signal = static_cast<int>(info.ssi_signo);
  }
  for (std::size_t seat = 0; seat < pids_.size(); ++seat) {
    int status = 0;
    if (pids_[seat] == 0 || ::waitpid(pids_[seat], &status, WNOHANG) == 0) continue;
    pids_[seat] = 0;
    news.exits.push_back({seat, describe(status)});
  }
  return news;
}

void Children::kill_all() noexcept {
  for (const pid_t pid : pids_) {
    if (pid != 0) ::kill(pid, SIGKILL);
  }
  for (pid_t& pid : pids_) {
    if (pid != 0) os::restarting([&] { return ::waitpid(pid, nullptr, 0); });
    pid = 0;
  }
}

}  // namespace shmbroker::workers::detail
