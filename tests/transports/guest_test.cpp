// The SDK in a process that belongs to somebody else, on every link and transport. Each test does its work in
// a child, since it changes limits, signals or scheduling.
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <csignal>
#include <future>
#include <set>

#include "os/inheritance.hpp"
#include "support/child.hpp"
#include "support/wiring.hpp"

using namespace testing;

namespace {

#define EVERY_WAY() \
  WIRE("shmem/tcp", "shmem/ipc", "zeromq/tcp", "zeromq/ipc", "nanomsg/tcp", "nanomsg/ipc", "ofi/tcp")

/// Both ends of a queue in one process. Of the two wires on shmem, one takes each link.
struct Loop {
  explicit Loop(const Wire& wire, const std::string& more = "")
      : session(open_with({wire.end("pull", "bind", link_of(wire) + more, "in"),
                           wire.end("push", "connect", link_of(wire) + more, "out")})) {}

  static std::string link_of(const Wire& wire) {
    return wire.scheme == "tcp" ? ",link=ring" : ",link=zeromq";
  }

  void pass(std::uint64_t number) {
    send_numbers(out, number, 1);
    require(number_of(in.try_receive(patience).value()) == number, "another message came");
  }

  Session session;
  Receiver in = session.receiver("in", {.framing = Framing::every_handle});
  Sender out = session.sender("out");
};

/// Until the receiver has had a handle by ZeroMQ, if its link has that.
void connect_fully(Loop& loop, const Wire& wire) {
  loop.pass(0);
  if (wire.transport != "shmem" || wire.scheme == "tcp") return;
  require(eventually([&] { return loop.pass(0), loop.session.counter(Counter::zeromq_handles) != 0; }),
          "no frame came");
}

std::set<int> open_fds() {
  std::set<int> fds;
  os::each_open_fd([&](int fd) { fds.insert(fd); });
  return fds;
}

std::string names_of_new(const std::set<int>& before, const std::function<bool(int)>& counts) {
  std::string names;
  for (const int fd : open_fds()) {
    if (!before.contains(fd) && counts(fd)) names += " " + os::name_of_fd(fd);
  }
  return names;
}

void limit(decltype(RLIMIT_AS) resource, rlim_t value) {
  rlimit both{};
  ::getrlimit(resource, &both);
  both.rlim_cur = value;
  require(::setrlimit(resource, &both) == 0, "cannot set a limit");
}

/// Runs `wait` on a thread that is cancelled from its start. False if the call returned.
bool is_cancelled_in(std::function<void()> wait) {
  pthread_t thread{};
  const auto body = [](void* call) -> void* {
    ::pthread_cancel(::pthread_self());
    (*static_cast<std::function<void()>*>(call))();
    return nullptr;
  };
  require(::pthread_create(&thread, nullptr, body, &wait) == 0, "cannot start a thread");
  void* result = nullptr;
  ::pthread_join(thread, &result);
  return result == PTHREAD_CANCELED;
}

}  // namespace

TEST_CASE("neither a forked child nor a started program keeps a descriptor, and a child's copies are inert") {
  EVERY_WAY();
  CHECK(in_child([&] {
          const std::set<int> before = open_fds();
          std::optional<Loop> loop(std::in_place, wire, ",rateLogging=1000");
          Poller poller;
          poller.add(loop->in, 0);
          connect_fully(*loop, wire);
          const std::string kept = names_of_new(before, [](int fd) { return ::fcntl(fd, F_GETFD) == 0; });
          require(kept.empty(), "a started program would keep" + kept);

          const std::string report = in_child([&] {
            // Some builds of libzmq and libsodium open this one for the whole process, the child included.
            const std::string left = names_of_new(
                before, [](int fd) { return fd != report_fd && os::name_of_fd(fd) != "/dev/urandom"; });
            require(left.empty(), "a child keeps" + left);
            require(ERROR_OF(loop->out.allocate(1)).errc() == Errc::forked, "the sender works");
            require(ERROR_OF(loop->in.try_receive(0s)).errc() == Errc::forked, "the receiver works");
            const Poller gone = std::move(poller);
            loop.reset();
          });
          require(report == "ok", report);
          loop->pass(1);
        }) == "ok");
}

TEST_CASE("the threads of the SDK and its libraries take no signal, and no handler changes") {
  EVERY_WAY();
  SKIP_UNLESS(!under_tsan, "TSan has a thread of its own");
  CHECK(in_child([&] {
          const auto field = [](const std::filesystem::path& status, const std::string& key) {
            const std::string text = read_file(status);
            // The C library keeps the two signals above 31 for itself.
            return std::stoull(text.substr(text.find(key) + key.size()), nullptr, 16) & ~(3ULL << 31U);
          };
          const std::uint64_t handled = field("/proc/self/status", "SigCgt:");
          Loop loop(wire, ",rateLogging=1000");
          connect_fully(loop, wire);
          require(field("/proc/self/status", "SigCgt:") == handled, "a handler has changed");
          for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
            const std::uint64_t blocked = field(task.path() / "status", "SigBlk:");
            const bool is_own = task.path().filename() == std::to_string(::getpid());
            for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGCHLD, SIGRTMIN})
              require((blocked >> (signal - 1) & 1U) != (is_own ? 1U : 0U), "a mask is wrong");
          }
        }) == "ok");
}

TEST_CASE("at a limit on threads or descriptors a channel works or gives an error") {
  EVERY_WAY();
  const bool of_threads = GENERATE(false, true);
  SKIP_UNLESS(!of_threads || (::getuid() == 0 && !under_sanitizer),
              "only root can take a user that has no other threads");
  std::string outcome;
  for (rlim_t spare = 0; outcome != "ok"; spare += 1 + spare / 8) {
    outcome = in_child([&] {
      if (of_threads) {  // the limit binds the real user, unless that has capabilities
        __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
        std::array<__user_cap_data_struct, 2> none{};
        require(::setresuid(static_cast<uid_t>(1'000'000 + ::getpid()), 0, 0) == 0 &&
                    ::syscall(SYS_capset, &header, none.data()) == 0,
                "cannot change user");
      }
      of_threads ? limit(RLIMIT_NPROC, 1 + spare) : limit(RLIMIT_NOFILE, open_fds().size() + spare);
      Loop(wire, ",linger=0").pass(0);
    });
    INFO(spare << " to spare: " << outcome);
    REQUIRE((outcome == "ok" || (outcome.starts_with("Error") && spare < 2000)));
  }
}

TEST_CASE("a thread that is cancelled in any wait ends, and leaves its session working") {
  EVERY_WAY();
  SKIP_UNLESS(!under_sanitizer, "the sanitizers lose track of a cancelled thread's stack");
  CHECK(in_child([&] {
          Loop loop(wire, ",linger=100,sndBufSize=1,rcvBufSize=1");
          connect_fully(loop, wire);
          require(is_cancelled_in([&] { static_cast<void>(loop.in.receive()); }), "receive returned");
          require(is_cancelled_in([&] {
                    Poller poller;
                    std::array<std::uint64_t, 1> tags{};
                    poller.add(loop.in, 0);
                    static_cast<void>(poller.wait(tags));
                  }),
                  "the poller returned");
          require(is_cancelled_in([&] { loop.out.wait_for_receivers(2); }), "a second receiver came");
          loop.pass(1);
          require(is_cancelled_in([&] { send_numbers(loop.out, 0, 1'000'000, 256 * kib); }), "all was sent");
          require(!is_cancelled_in([&] { loop.out.close(), loop.in.close(), loop.session = Session(); }),
                  "close was cut short");
          require(is_cancelled_in([&] {
                    static_cast<void>(
                        Session::open("s", {.socket = wire.folder / "none", .connect_timeout = patience}));
                  }),
                  "a daemon came");
        }) == "ok");
}

TEST_CASE("the SDK takes none of the standard descriptors that a program has closed") {
  EVERY_WAY();
  CHECK(in_child([&] {
          for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) ::close(fd);
          Loop loop(wire);
          connect_fully(loop, wire);
          require(::write(STDOUT_FILENO, "x", 1) < 0, "the program's output went somewhere");
          for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) ::dup2(STDERR_FILENO, fd);
          loop.pass(1);
        }) == "ok");
}

TEST_CASE("a real-time thread makes progress on the one core that it shares with its peer") {
  EVERY_WAY();
  const std::string wait = GENERATE("spin", "adaptive");
  const auto become_real_time = [] {
    const sched_param lowest{.sched_priority = 1};
    require(::sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &lowest) == 0, "it is not allowed");
  };
  SKIP_UNLESS(in_child(become_real_time) == "ok" && !under_sanitizer,
              "it needs SCHED_FIFO, and a sanitizer spins by itself");
  CHECK(in_child([&] {
          cpu_set_t one{};
          CPU_SET(static_cast<std::size_t>(::sched_getcpu()), &one);
          ::sched_setaffinity(0, sizeof one, &one);
          Loop loop(wire, ",sndBufSize=2,rcvBufSize=2,wait=" + wait);
          limit(RLIMIT_RTTIME, 500'000);  // the kernel ends a thread that runs that long with no sleep
          for (const bool sends : {false, true}) {
            const auto work = [&](bool is_sender) {
              is_sender ? send_numbers(loop.out, 0, 50)
                        : require(receive_numbers(loop.in, 50) == numbers(0, 50), "disorder");
            };
            std::future<void> peer = std::async(std::launch::async, work, !sends);
            become_real_time();
            work(sends);
            peer.get();
          }
        }) == "ok");
}

TEST_CASE("after mlockall a session commits only what is used") {
  const Daemon daemon;
  SKIP_UNLESS(::geteuid() == 0 && !under_sanitizer, "it needs the right to lock all, and no shadow memory");
  CHECK(in_child([] {
          require(::mlockall(MCL_CURRENT | MCL_FUTURE) == 0, "cannot lock");
          Session session = Session::open("s", {.size = gib});
          const Region region = session.create_region(256 * mib, nullptr);
          const Message message = numbered(session.allocate(mib), 1);
          const long committed = number_after("/proc/self/status", "RssShmem:");
          require(committed >= 1024 && committed < 32 * 1024,
                  std::to_string(committed) + " KiB are committed");
        }) == "ok");
}

TEST_CASE("under a limit on address space a default session opens, and a message beyond reach stays queued") {
  const Daemon daemon({.config = R"({"budget": "200G"})"});
  SKIP_UNLESS(!under_sanitizer, "a sanitizer needs terabytes of address space");
  Session session = Session::open("s");
  Sender out = session.sender("c", {.link = Link::ring});
  send_numbers(out, 0, 1);
  out.send(out.allocate(400 * mib));
  CHECK(in_child([] {
          limit(RLIMIT_AS, static_cast<rlim_t>(number_after("/proc/self/status", "VmSize:")) * kib +
                               2304 * mib + 512 * mib);
          Session limited = Session::open("s");
          Receiver in = limited.receiver("c");
          require(number_of(in.receive().value()) == 0, "another message came");
          const std::string error = ERROR_OF(in.receive()).what();
          require(error.find("raise ulimit -v") != std::string::npos, error);
        }) == "ok");
  CHECK(session.receiver("c").receive().value().size() == 400 * mib);
}
