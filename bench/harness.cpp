#include "harness.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <iostream>
#include <thread>
#include <utility>

namespace bench {
namespace {

struct Board {
  std::array<double, 2> results;
  std::atomic<unsigned> arrivals;
  alignas(4096) std::array<std::byte, 1U << 17U> shared;
};

Board& board() {
  static void* const memory =
      ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return *static_cast<Board*>(memory);
}

/// To the first or the last core that this process may use.
void pin(bool first) {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) < 2)
    throw std::runtime_error("it needs two cores");
  int chosen = -1;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores) && (chosen < 0 || !first)) chosen = core;
  }
  CPU_ZERO(&cores);
  CPU_SET(chosen, &cores);
  if (::sched_setaffinity(0, sizeof cores, &cores) != 0) throw std::runtime_error("cannot pin a process");
}

pid_t start_side(const Setup& setup, const Driver& side) {
  const pid_t pid = ::fork();
  if (pid != 0) return pid;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::alarm(120);
  int status = 0;
  try {
    pin(setup.first);
    board().results.at(setup.first ? 0 : 1) = side(setup);
  } catch (const std::exception& error) {
    std::cerr << "shmbench: " << error.what() << '\n';
    status = 1;
  }
  std::exit(status);  // NOLINT(concurrency-mt-unsafe): iceoryx leaves its daemon in a static destructor
}

}  // namespace

double run_pair(Setup setup, const Driver& side) {
  std::cout.flush();
  board().arrivals = 0;
  board().shared.fill(std::byte{});
  setup.shared = board().shared;
  std::array<pid_t, 2> pids{};
  for (pid_t& pid : pids) {
    setup.first = &pid == pids.data();
    pid = start_side(setup, side);
  }
  bool failed = false;
  for (int ended = 0; ended < 2; ++ended) {
    int status = 0;
    const pid_t pid = ::wait(&status);
    if (status != 0 && !std::exchange(failed, true) && ended == 0)
      ::kill(pids.at(pid == pids[0] ? 1 : 0), SIGKILL);
  }
  if (failed) throw std::runtime_error("a run failed");
  return board().results[0] + board().results[1];
}

void meet(unsigned time) {
  ++board().arrivals;
  while (board().arrivals < 2 * time) std::this_thread::yield();
}

pid_t start_program(std::vector<std::string> words) {
  std::cout.flush();
  const pid_t pid = ::fork();
  if (pid != 0) return pid;
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  const int null = ::open("/dev/null", O_WRONLY | O_CLOEXEC);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(null, fd);
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  ::execvp(argv[0], argv.data());
  ::_exit(127);
}

void stop_program(pid_t pid) {
  ::kill(pid, SIGTERM);
  ::waitpid(pid, nullptr, 0);
}

}  // namespace bench
