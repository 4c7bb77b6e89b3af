#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <iostream>
#include <thread>

#include "run_cast.hpp"

namespace torture::runs {
namespace {

using namespace testing;

class Troupe {
 public:
  explicit Troupe(const Settings& settings) : settings_(settings), random_(settings.seed) {
    if (static_cast<void*>(books_) == MAP_FAILED) os::throw_errno("map the books");
    Node::connect().create("s", {.size = 8 * mib});
    // Without these, the channels and their count of runs could end between two deaths.
    anchors_ = {session_.receiver("events", {.tap = true, .await_channel = true, .every = 1U << 30U}),
                session_.receiver("results", {.tap = true, .await_channel = true, .every = 1U << 30U})};
    for (std::size_t place = 0; place < crew.size(); ++place) start(place);
  }
  Troupe(const Troupe&) = delete;
  Troupe& operator=(const Troupe&) = delete;
  ~Troupe() {
    for (std::size_t place = 0; place < crew.size(); ++place) end(place);
    ::munmap(books_, sizeof(Books));
  }

  void kill_at_random() {
    await_progress(1000);
    books_->plant = settings_.plant;
    if (settings_.plant != Plant::none)
      await("the plant to be found",
            [&] { return books_->plant == Plant::none && books_->calibrated > 1000; });
    for (std::uint64_t kills = 0, daemon_kills = 0; kills < settings_.kills;) {
      const std::size_t stopped = random_() % (3 * crew.size());
      if (stopped < crew.size()) ::kill(pids_.at(stopped), SIGSTOP);
      for (auto left = 1 + random_() % 4; left > 0; --left, ++kills) {
        std::this_thread::sleep_for(std::chrono::microseconds(random_() % 4000));  // to vary where it lands
        const std::size_t place = random_() % crew.size();
        check_crew();
        end(place);
        start(place);
      }
      for (; daemon_kills * settings_.kills < kills * settings_.daemon_kills; ++daemon_kills)
        daemon_.restart(SIGKILL);
      if (stopped < crew.size()) ::kill(pids_.at(stopped), SIGCONT);
      await_progress(60);
    }
  }

  void audit() {
    for (const Part part : {Part::readout, Part::calibrator}) end_all(part);
    await("the queues to drain", [empty_looks = 0]() mutable {
      const SessionInfo session = inspect();
      const bool is_empty =
          std::ranges::all_of(session.channels,
                              [](const ChannelInfo& one) { return one.queued_messages == 0; }) &&
          std::ranges::all_of(session.clients, [](const ClientInfo& one) { return one.held_messages == 0; });
      empty_looks = is_empty ? empty_looks + 1 : 0;
      return empty_looks == 3;
    });
    for (std::uint64_t name = 0; name < books_->events; ++name) {
      if (books_->is_sent.at(name) && !books_->has_arrived.at(name))
        throw std::runtime_error("event " + std::to_string(name) + " never arrived");
    }
    for (const ChannelInfo& channel : inspect().channels) {
      if (channel.pattern == Pattern::queue &&
          (channel.lost_messages != 0 || channel.sent_messages != channel.received_messages))
        throw std::runtime_error("the counts of " + channel.name + " do not balance");
    }
    for (std::size_t place = 0; place < crew.size(); ++place) end(place);
    anchors_ = {};
    Node::connect().purge("s", {.retained = "calibration"});
    await("all memory to come back",
          [] { return inspect().used_bytes == 0 && inspect().live_messages == 0; });
    std::cout << books_->written << " results in " << books_->closed_run << " runs, and "
              << books_->calibrated << " calibrations\n";
  }

 private:
  void start(std::size_t place) {
    const auto seed = static_cast<std::uint32_t>(random_());
    pids_.at(place) = os::check(::fork(), "fork");
    if (pids_.at(place) != 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      play(*books_, place, settings_.link, seed);
    } catch (const std::exception& error) {
      std::cerr << "fault: at place " + std::to_string(place) + ": " + error.what() + '\n';
    }
    ::_exit(1);
  }

  void end(std::size_t place) {
    const pid_t pid = std::exchange(pids_.at(place), 0);
    if (pid == 0) return;
    ::kill(pid, SIGKILL);
    int status = 0;
    os::restarting([&] { return ::waitpid(pid, &status, 0); });
    has_failed_ = has_failed_ || !WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL;
  }

  void end_all(Part part) {
    for (std::size_t place = 0; place < crew.size(); ++place) {
      if (crew.at(place) == part) end(place);
    }
  }

  void check_crew() {
    for (pid_t& pid : pids_) {
      if (pid == 0 || ::waitpid(pid, nullptr, WNOHANG) == 0) continue;
      pid = 0;
      has_failed_ = true;
    }
    if (has_failed_) throw std::runtime_error("one of the crew has failed");
  }

  void await(const std::string& what, const std::function<bool()>& holds) {
    if (eventually([&] { return check_crew(), holds(); })) return;
    throw std::runtime_error("a hang while waiting for " + what + ":\n" +
                             run({program("shmctl"), "show", "s"}).output);
  }

  void await_progress(std::uint64_t results) {
    await("progress", [&, enough = books_->written + results] { return books_->written >= enough; });
  }

  Settings settings_;
  Daemon daemon_{{.config = R"({"log_level": "error"})", .restarts = true}};
  std::mt19937 random_;
  Books* books_ = static_cast<Books*>(
      ::mmap(nullptr, sizeof(Books), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  Session session_ = Session::open("s", {.size = 8 * mib});
  std::array<Receiver, 2> anchors_;
  std::array<pid_t, crew.size()> pids_{};
  bool has_failed_ = false;
};

}  // namespace

void run_all(const Settings& settings) {
  Troupe troupe(settings);
  troupe.kill_at_random();
  troupe.audit();
}

}  // namespace torture::runs
