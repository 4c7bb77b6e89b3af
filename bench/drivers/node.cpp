// What the daemon costs, and how quickly it acts. It has a daemon of its own, so that it can watch the
// process.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <iostream>
#include <thread>

#include <shmbroker/shmbroker.hpp>

#include "drivers/drivers.hpp"
#include "harness/sides.hpp"
#include "harness/statistics.hpp"

namespace bench {
namespace {

using namespace shmbroker;
using namespace std::chrono_literals;

double ms_since(Clock::time_point start) { return seconds_since(start) * 1e3; }

class OwnDaemon {
 public:
  OwnDaemon()
      : socket_(std::filesystem::temp_directory_path() / ("shmbench-" + std::to_string(::getpid()))),
        pid_(start_program({"shmbrokerd", "--socket", socket_})) {
    static_cast<void>(node());
  }
  OwnDaemon(const OwnDaemon&) = delete;
  OwnDaemon& operator=(const OwnDaemon&) = delete;
  ~OwnDaemon() { stop_program(pid_); }

  [[nodiscard]] Node node() const { return Node::connect({.socket = socket_}); }
  [[nodiscard]] Session open(const std::string& name) const {
    return Session::open(name, {.size = 60ULL << 30U, .socket = socket_});
  }

  /// Of its loop's thread.
  [[nodiscard]] double cpu_ms() const {
    double nanoseconds = 0;
    std::ifstream("/proc/" + std::to_string(pid_) + "/schedstat") >> nanoseconds;
    return nanoseconds / 1e6;
  }
  [[nodiscard]] double resident_mb() const {
    double pages = 0;
    std::ifstream("/proc/" + std::to_string(pid_) + "/statm") >> pages >> pages;
    return pages * static_cast<double>(::sysconf(_SC_PAGESIZE)) / 1e6;
  }

 private:
  std::string socket_;
  pid_t pid_;
};

/// A process that runs `prepare`, keeps what that returns, and waits to be killed.
template <class Prepare>
pid_t start_client(Prepare prepare) {
  std::cout.flush();
  const pid_t pid = ::fork();
  if (pid != 0) {
    ::waitpid(pid, nullptr, WUNTRACED);
    return pid;
  }
  try {
    [[maybe_unused]] const auto kept = prepare();
    static_cast<void>(std::raise(SIGSTOP));
  } catch (const std::exception& error) {
    std::cerr << "shmbench: " << error.what() << '\n';
  }
  ::_exit(1);
}

void kill_client(pid_t pid) {
  ::kill(pid, SIGKILL);
  ::waitpid(pid, nullptr, 0);
}

Figures figures_of(std::vector<double> ms) {
  return {{"ms", quantile(ms, 0.5)}, {"p99_ms", quantile(ms, 0.99)}, {"worst_ms", quantile(ms, 1)}};
}

auto holder_of(const OwnDaemon& daemon, std::size_t messages) {
  return [&daemon, messages] {
    std::pair<Sender, std::vector<Message>> held(daemon.open("deaths").sender("c", {.link = Link::ring}),
                                                 messages);
    held.first.allocate_batch(64, held.second);
    return held;
  };
}

Figures small_deaths() {
  const OwnDaemon daemon;
  Receiver in = daemon.open("deaths").receiver("c", {.link = Link::ring, .wait = Wait::block});
  std::vector<double> times;
  for (int death = 0; death < 300; ++death) {
    const pid_t victim = start_client(holder_of(daemon, 1000));
    const auto start = Clock::now();
    ::kill(victim, SIGKILL);
    if (in.receive().status() != Status::peer_lost) throw std::runtime_error("a death was not reported");
    times.push_back(ms_since(start));
    ::waitpid(victim, nullptr, 0);
  }
  return figures_of(times);
}

/// `worst_ms` is the longest that a request for another session took meanwhile.
Figures large_death() {
  const OwnDaemon daemon;
  Receiver in = daemon.open("deaths").receiver("c", {.link = Link::ring, .wait = Wait::block});
  Node node = daemon.node();
  node.create("other");
  const pid_t victim = start_client(holder_of(daemon, 1'000'000));
  const auto start = Clock::now();
  ::kill(victim, SIGKILL);
  double worst = 0;
  while (in.try_receive(0s).status() != Status::peer_lost) {
    const auto asked = Clock::now();
    node.create("other");
    worst = std::max(worst, ms_since(asked));
  }
  const double whole = ms_since(start);
  ::waitpid(victim, nullptr, 0);
  return {{"ms", whole}, {"worst_ms", worst}};
}

/// Ten clients to a session join, send and die. The figures are for each.
Figures crowd(int clients) {
  const OwnDaemon daemon;
  const double cpu = daemon.cpu_ms();
  const double memory = daemon.resident_mb();
  std::vector<pid_t> pids(static_cast<std::size_t>(clients));
  int started = 0;
  for (pid_t& pid : pids) {
    pid = start_client([&] {
      Session session = daemon.open("s" + std::to_string(started / 10));
      std::pair ends(session.sender("c" + std::to_string(started % 10), {.link = Link::ring}),
                     session.receiver("c" + std::to_string((started + 1) % 10), {.link = Link::ring}));
      ends.first.send(ends.first.allocate(4096));
      return ends;
    });
    ++started;
  }
  const double grown = daemon.resident_mb() - memory;
  std::ranges::for_each(pids, kill_client);
  static_cast<void>(daemon.node().sessions());
  return {{"cpu_ms", (daemon.cpu_ms() - cpu) / clients}, {"resident_kb", grown * 1000 / clients}};
}

Figures idle() {
  const OwnDaemon daemon;
  std::this_thread::sleep_for(100ms);
  const double cpu = daemon.cpu_ms();
  std::this_thread::sleep_for(2s);
  return {{"cpu_ms", daemon.cpu_ms() - cpu}, {"resident_kb", daemon.resident_mb() * 1000}};
}

Figures opening() {
  const OwnDaemon daemon;
  std::vector<double> times;
  for (int i = 0; i < 200; ++i) {
    const auto start = Clock::now();
    const Session session = daemon.open("s" + std::to_string(i));
    times.push_back(ms_since(start));
  }
  return figures_of(times);
}

}  // namespace

Suite daemon_suite() {
  return {.name = "daemon",
          .title = "what it costs, and how soon it acts",
          .figures = {"ms", "p99_ms", "worst_ms", "cpu_ms", "resident_kb"},
          .cases = {{.name = "idle for 2 s", .unpinned = idle},
                    {.name = "opening a session of 60 GiB", .unpinned = opening},
                    {.name = "kill -9 until 1,000 messages are back", .unpinned = small_deaths},
                    {.name = "kill -9 until 1,000,000 are back", .unpinned = large_death},
                    {.name = "a client among 50", .unpinned = [] { return crowd(50); }},
                    {.name = "a client among 500", .unpinned = [] { return crowd(500); }}},
          .by_placement = false,
          .once = true};
}

}  // namespace bench
