// The daemon and the SDK among other things on a machine: start order, users, limits, signals, and clients
// that break the protocol or scribble on control memory.
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <sstream>

#include "os/socket.hpp"
#include "proto/layout.hpp"
#include "support/catch.hpp"
#include "support/daemon.hpp"

using namespace testing;
namespace fs = std::filesystem;

namespace {

const std::string hello = R"({"id":1,"op":"hello","protocols":[1],"layouts":[1]})";

/// A connection to the test's own daemon with no SDK in between.
struct RawClient {
  explicit RawClient(const Daemon& daemon) : socket(os::connect_to(daemon.socket())) {}

  [[nodiscard]] os::Packet reply() const {
    os::poll_until(socket.get(), POLLIN, os::Clock::now() + patience);
    return os::receive_packet(socket, 65536);
  }
  std::string ask(const std::string& text, std::span<const os::Fd> fds = {}) const {
    os::send_packet(socket, text, fds);
    return reply().text;
  }

  os::Fd socket;
};

/// Data still flows in a new session.
bool is_serving() {
  Session session = Session::open("probe");
  Sender out = session.sender("c", {.link = Link::ring});
  send_numbers(out, 0, 3);
  Receiver in = session.receiver("c");
  return receive_numbers(in, 3) == numbers(0, 3);
}

long count_fds(pid_t pid) {
  return std::distance(fs::directory_iterator("/proc/" + std::to_string(pid) + "/fd"), {});
}

std::byte* own_control_memory() {
  std::istringstream maps(read_file("/proc/self/maps"));
  std::string line;
  while (std::getline(maps, line) && line.find("shmbroker-control") == std::string::npos) {
  }
  return reinterpret_cast<std::byte*>(std::stoull(line, nullptr, 16));  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

TEST_CASE("a client waits quietly for the daemon and a second daemon harms nothing") {
  const TempFolder folder;
  const std::string socket = folder / (std::string(120, 'x') + "/control");
  const Error error = ERROR_OF(Session::open("s", {.socket = socket, .connect_timeout = 10ms}));
  CHECK(error.errc() == Errc::no_daemon);
  CHECK_HAS(error.what(), socket);

  Actor early({}, {"SHMBROKER_SOCKET=" + socket});
  early.start("open");
  const Process daemon({program("shmbrokerd"), "--socket", socket});
  CHECK(early.read_line() == "ok");
  CHECK(early.errors().empty());
  const Outcome second = run({program("shmbrokerd"), "--socket", socket});
  CHECK(second.status == 1);
  CHECK_HAS(second.errors, "another daemon is already running");
  early.tell("receiver");
  CHECK(Node::connect({.socket = socket}).session("s").client_count == 1);

  write_file(folder / "notes", "keep");
  CHECK(run({program("shmbrokerd"), "--socket", folder / "notes"}).status == 1);
  CHECK(read_file(folder / "notes") == "keep");
}

TEST_CASE("a client of another release is told both versions") {
  const Daemon daemon;
  const std::string reply =
      RawClient(daemon).ask(R"({"id":1,"op":"hello","protocols":[7],"layouts":[1],"release":"9.9.9"})");
  for (const std::string& part : Words{"version_mismatch", "9.9.9", "protocol 7", std::string(version())})
    CHECK_HAS(reply, part);
  CHECK_HAS(RawClient(daemon).ask(R"({"id":1,"op":"hello","protocols":[1,7],"layouts":[3,1],"new":1})"),
            "welcome");
}

TEST_CASE("two permitted users share a session and a third is refused on every path") {
  SKIP_UNLESS(::geteuid() == 0, "it needs root, to act as three users");
  const Daemon daemon;
  Actor owner({"user uid=60001", "open users=60002", "receiver"});
  Actor guest({"user uid=60002", "open owner=60001", "sender"});
  guest.start("send count=5000");
  owner.tell("expect count=5000");
  CHECK(guest.read_line() == "ok");
  CHECK(comes_to_use_zeromq(guest, owner));

  Actor third({"user uid=60003"});
  CHECK_HAS(third.ask("open owner=60001"), "permission_denied");
  int paths = 0;
  for (const auto& entry : fs::recursive_directory_iterator(daemon.socket() + ".d")) {
    CHECK(third.ask("reach path=" + entry.path().string()) == "Permission denied");
    paths += entry.is_socket() ? 1 : 0;
  }
  CHECK(paths == 1);
  third.tell("open");
  CHECK_HAS(run({program("shmctl"), "show", "s"}).errors, "say which with --owner");
  CHECK(Node::connect().session("s", "60001").client_count == 2);
  CHECK(Node::connect().sessions().size() == 2);
  guest.tell("send");
  owner.tell("expect");
}

TEST_CASE("a client with no descriptor left gets a clear error and its streams go on") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = mib});
  const bool linked_first = GENERATE(true, false);
  Actor consumer({"open", "receiver capacity=16"});
  Actor producer({"open", "sender"});
  if (linked_first) {
    producer.tell("send");
    consumer.tell("expect");
  }
  (GENERATE(true, false) ? consumer : producer).tell("use_up_fds");
  producer.start("send count=500");
  consumer.tell("expect count=500");
  CHECK(producer.read_line() == "ok");

  Actor late({"open", "use_up_fds"});
  CHECK_HAS(late.ask("receiver channel=d"), "ulimit -n");
  CHECK_HAS(late.ask("open session=t"), "ulimit -n");
  for (Actor* actor : {&consumer, &producer, &late}) actor->tell("free_fds");
  late.tell("receiver channel=d");
  CHECK(accounts_are_zero());
}

TEST_CASE("a daemon with no descriptor left says so and recovers") {
  const Daemon daemon;
  std::vector<Session> sessions;
  sessions.push_back(Session::open("s"));
  const auto few = static_cast<rlim_t>(count_fds(daemon.pid()) + GENERATE(range(20, 27)));
  const rlimit limit{few, few};
  REQUIRE(::prlimit(daemon.pid(), RLIMIT_NOFILE, &limit, nullptr) == 0);
  const Error error = error_of([&] {
    while (sessions.size() < 100) sessions.push_back(Session::open(std::to_string(sessions.size() % 2)));
  });
  CHECK(error.errc() == Errc::limit_exceeded);
  CHECK_HAS(error.what(), "raise its limit on open files");
  {
    std::vector<Node> nodes;
    CHECK_HAS(error_of([&] {
                while (nodes.size() < 100) nodes.push_back(Node::connect());
              }).what(),
              "cannot take another connection");
  }
  sessions.clear();
  CHECK(eventually([&] { return count_fds(daemon.pid()) < static_cast<long>(few) - 24; }));
  CHECK(is_serving());
}

TEST_CASE("signals at 1 kHz lose nothing and cut no time-out short") {
  const Daemon daemon;
  const std::string link = name_of(GENERATE(Link::ring, Link::zeromq));
  Actor consumer({"storm", "open", "receiver capacity=4 wait=block link=" + link, "time_out"});
  Actor producer({"storm", "open", "sender wait=block"});
  producer.start("send count=3000 size=40KiB\nallocate size=100MiB");
  consumer.tell("expect count=3000");
  CHECK(producer.read_line() == "ok");
  CHECK(producer.read_line() == "ok");
}

TEST_CASE("a malformed request costs its connection and nothing else") {
  const Daemon daemon;
  const std::vector<std::pair<std::string, std::string>> cases{
      {"\xff\xfe garbage", "not a JSON object"},
      {std::string(8000, '['), "nested deeper"},
      {std::string(100000, ' '), "must not exceed 16384 bytes"},
      {R"({"id":1,"op":"format"})", "does not know the message"}};
  for (const auto& [request, cause] : cases) {
    const RawClient client(daemon);
    CHECK_HAS(client.ask(request), cause);
    CHECK(client.reply().kind == os::Packet::Kind::closed);
  }
  CHECK_HAS(RawClient(daemon).ask(R"({"id":1,"op":"list"})"), "the first message must be");

  os::SocketPair gift = os::stream_pair();
  CHECK_HAS(RawClient(daemon).ask(hello, {&gift.second, 1}), "must carry no descriptor");
  gift.second.reset();
  CHECK((os::poll_until(gift.first.get(), POLLIN, os::Clock::now() + patience) & POLLHUP) != 0);
  CHECK(is_serving());
}

TEST_CASE("a client that floods and never reads is dropped and stays on its user's account") {
  const Daemon daemon({.config = R"({"limits": {"fds": 12}})"});
  Session session = Session::open("s");
  std::vector<RawClient> flooders;
  for (int i = 0; i < 3; ++i) {
    const RawClient& flooder = flooders.emplace_back(daemon);
    CHECK(eventually([&] { return os::send_packet(flooder.socket, hello) == EPIPE; }));
  }
  CHECK_NOTHROW(session.sender("c").allocate(100));
  std::vector<Node> nodes;
  CHECK_HAS(error_of([&] {
              while (nodes.size() < 3) nodes.push_back(Node::connect());
            }).what(),
            "limits.fds");
  flooders.clear();
  CHECK(eventually([&] { return RawClient(daemon).ask(hello).find("welcome") != std::string::npos; }));
}

TEST_CASE("garbage over control memory ends that session with an error and no other") {
  const Daemon daemon;
  Session session = Session::open("s");
  Actor bystander({"open session=t", "sender", "receiver", "send count=5"});
  Actor victim({"open", "receiver channel=d link=" + name_of(GENERATE(Link::ring, Link::zeromq))});
  Actor doomed({"open", "sender", "send count=5"});
  victim.start("take");
  REQUIRE(comes_to_wait(WaitReason::message));

  std::mt19937 random(GENERATE(1U, 2U));
  const std::uint64_t area = GENERATE(std::uint64_t{0}, proto::endpoints_at, proto::tickets_at);
  std::generate_n(own_control_memory() + area, 4096, [&] { return static_cast<std::byte>(random()); });
  doomed.kill();
  CHECK_HAS(daemon.log_line("control memory is unusable"), "session \"s\"");
  CHECK_HAS(victim.read_line(), "corrupt: session \"s\"");
  CHECK(ERROR_OF(session.sender("e")).errc() == Errc::corrupt);
  bystander.tell("expect count=5");
  CHECK(is_serving());
}

TEST_CASE("500 clients in 50 sessions exchange messages") {
  SKIP_UNLESS(!under_tsan, "TSan leaves too little address space");
  const Daemon daemon;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  SKIP_UNLESS(limit.rlim_max >= 4096, "it needs 4096 descriptors");
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  std::vector<Sender> senders;
  std::vector<Receiver> receivers;
  for (std::uint64_t client = 0; client < 500; ++client) {
    Session session = Session::open(std::string(250, 's') + std::to_string(client / 10));
    senders.push_back(session.sender(std::to_string((client + 1) % 10), {.link = Link::ring}));
    receivers.push_back(session.receiver(std::to_string(client % 10), {.link = Link::ring}));
    send_numbers(senders.back(), client / 10 * 10 + (client + 1) % 10, 1);
  }
  Numbers got;
  for (Receiver& in : receivers) got.push_back(receive_numbers(in, 1).at(0));
  CHECK(got == numbers(0, 500));
  CHECK(Node::connect().sessions().size() == 50);
  senders.clear();
  receivers.clear();
  CHECK(Node::connect().sessions().empty());
}

TEST_CASE("a description longer than a packet arrives whole") {
  const Daemon daemon;
  Session session = Session::open("s");
  std::vector<Sender> senders;
  while (senders.size() < 100)
    senders.push_back(session.sender(std::string(250, 'c') + std::to_string(senders.size())));
  CHECK(inspect().channels.size() == 100);
}
