// torture --link ring|zeromq [--kills N] [--daemon-kills N] [--seed N]
//
// The workers of torture_worker.hpp run in a session that is too small for them, while they are killed and
// stopped at random. A ledger outside the session records each send that returned and each receipt. The seed
// fixes who is hit and when; where that lands is up to the scheduler.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <iostream>
#include <map>
#include <random>
#include <thread>

#include "torture_worker.hpp"

namespace {

using namespace testing;

constexpr std::uint64_t session_size = 2 * mib;

class Torture {
 public:
  Torture(Link link, std::uint32_t seed) : link_(link), random_(seed) {
    Node::connect().create("s", {.size = session_size});
    for (std::size_t place = 0; place < pids_.size(); ++place) start(place);
  }
  Torture(const Torture&) = delete;
  Torture& operator=(const Torture&) = delete;
  ~Torture() {
    for (const pid_t pid : pids_) {
      if (pid != 0) ::kill(pid, SIGKILL);
    }
    ::munmap(&ledger_, sizeof ledger_);
  }

  void run(std::uint64_t kills, std::uint64_t daemon_kills) {
    for (std::uint64_t done = 0, daemon_done = 0; done < kills;) {
      const std::size_t stopped = random_() % (4 * pids_.size());
      if (stopped < pids_.size()) ::kill(pids_.at(stopped), SIGSTOP);
      for (auto burst = 1 + random_() % 3; burst > 0; --burst) {
        std::this_thread::sleep_for(std::chrono::microseconds(random_() % 4000));  // to vary where it lands
        const std::size_t place = random_() % pids_.size();
        if (kill(place)) ++done;
        start(place);
        for (; daemon_done * kills < done * daemon_kills; ++daemon_done) daemon_.restart(SIGKILL);
      }
      if (stopped < pids_.size()) ::kill(pids_.at(stopped), SIGCONT);
      await("progress", [&, goal = ledger_.receipts + 50] { return ledger_.receipts >= goal; });
    }
  }

  void audit() {
    // The producers go first, so that whatever they sent has to come through.
    ledger_.winding_down = true;
    for (std::size_t place = 0; place < pids_.size(); place += roles) kill(place);
    await("the queues to drain", [] { return inspect().live_messages == 0; });
    for (std::size_t place = 0; place < pids_.size(); ++place) kill(place);

    std::uint64_t missing = 0;
    for (const Ledger::Line& line : std::span(ledger_.lines).first(ledger_.next))
      missing += line.sent == 1 && line.received == 0 ? 1U : 0U;
    const std::uint64_t counted = inspect().lost_messages;
    std::cout << ledger_.receipts << " messages received once and intact, " << missing << " missing, "
              << counted << " counted as lost\n";
    if (missing > counted) throw std::runtime_error("messages were lost and not counted");
    if (!accounts_are_zero() || !inspect().regions.empty() ||
        !Session::open("s").try_allocate(session_size, patience))
      throw std::runtime_error("memory leaked");
  }

 private:
  void start(std::size_t place) {
    const auto seed = static_cast<std::uint32_t>(random_());
    pids_.at(place) = os::check(::fork(), "fork");
    if (pids_.at(place) != 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      Worker(ledger_, link_, seed).work(static_cast<Role>(place % roles));
      ::_exit(0);
    } catch (const std::exception& error) {
      std::cerr << "worker: " << error.what() << '\n';
      ::_exit(1);
    }
  }

  static void check(int status) {
    if (status != 0 && status != SIGKILL)
      throw std::runtime_error("a worker failed with status " + std::to_string(status));
  }

  /// False if it had ended by itself.
  bool kill(std::size_t place) {
    const pid_t pid = std::exchange(pids_.at(place), 0);
    if (pid == 0) return false;
    int status = 0;
    ::kill(pid, SIGKILL);
    ::waitpid(pid, &status, 0);
    check(status);
    return status != 0;
  }

  /// Replaces the workers that end meanwhile.
  void await(const std::string& what, const std::function<bool()>& holds) {
    const bool held = eventually([&] {
      for (std::size_t place = 0; place < pids_.size(); ++place) {
        int status = 0;
        if (pids_.at(place) == 0 || ::waitpid(pids_.at(place), &status, WNOHANG) <= 0) continue;
        pids_.at(place) = 0;
        check(status);
        start(place);
      }
      return holds();
    });
    if (!held)
      throw std::runtime_error("a hang while waiting for " + what + ":\n" +
                               testing::run({program("shmctl"), "show", "s"}).output);
  }

  Daemon daemon_{{.config = R"({"log_level": "error"})", .restarts = true}};
  Ledger& ledger_ = *static_cast<Ledger*>(::mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE,
                                                 MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  Link link_;
  std::mt19937 random_;
  std::array<pid_t, 2 * roles> pids_{};
};

}  // namespace

int main(int argc, char** argv) try {
  std::map<std::string, std::string> options{
      {"--link", "ring"}, {"--kills", "10000"}, {"--daemon-kills", "0"}, {"--seed", "1"}};
  for (int i = 1; i < argc; i += 2) {
    if (!options.contains(argv[i]) || i + 1 == argc)
      throw std::invalid_argument(
          "usage: torture --link ring|zeromq [--kills N] [--daemon-kills N] [--seed N]");
    options[argv[i]] = argv[i + 1];
  }
  for (const auto& [name, value] : options) std::cout << name << ' ' << value << ' ';
  std::cout << std::endl;
  Torture torture(options["--link"] == "ring" ? Link::ring : Link::zeromq,
                  static_cast<std::uint32_t>(std::stoul(options["--seed"])));
  torture.run(std::stoull(options["--kills"]), std::stoull(options["--daemon-kills"]));
  torture.audit();
  return 0;
} catch (const std::exception& error) {
  std::cerr << "torture: " << error.what() << '\n';
  return 1;
}
