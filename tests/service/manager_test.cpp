// The daemon under a service manager, for which the keeper stands in. qemu/ has the real one.
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "helpers.hpp"
#include "os/socket.hpp"

using namespace testing;
namespace fs = std::filesystem;

namespace {

std::uint64_t budget() { return Node::connect().info().quotas.at(0).limit; }

Outcome reload(const Daemon& daemon, const std::string& config) {
  write_file(daemon.folder / "config.json", config);
  return run({program("shmbrokerd"), "--reload", std::to_string(daemon.pid())});
}

/// The memfds of that label that the process holds.
std::vector<fs::path> memfds_of(pid_t pid, const std::string& label) {
  std::vector<fs::path> paths;
  for (const auto& entry : fs::directory_iterator("/proc/" + std::to_string(pid) + "/fd")) {
    std::error_code ignored;
    if (has(fs::read_symlink(entry, ignored), "memfd:shmbroker-" + label)) paths.push_back(entry);
  }
  return paths;
}

std::string start_of(const fs::path& file) {
  std::string bytes(mib, '\0');
  std::ifstream(file).read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  return bytes;
}

void put_byte(const fs::path& file, off_t offset, char byte) {
  REQUIRE(::pwrite(os::Fd(::open(file.c_str(), O_WRONLY)).get(), &byte, 1, offset) == 1);
}

}  // namespace

TEST_CASE("with socket activation the daemon serves the manager's socket, and leaves it in place") {
  const TempFolder folder;
  const std::string socket = folder / "activated";
  Daemon daemon({.restarts = true, .environment = {"KEEPER_LISTEN=" + socket}});
  CHECK_HAS(daemon.log_line("listens at"), socket);
  CHECK(!fs::exists(daemon.socket()));
  Session session = Session::open("s", {.socket = socket});
  Sender out = session.sender("c");
  send_numbers(out, 0, 5);
  daemon.restart(SIGTERM);
  Receiver in = session.receiver("c");
  CHECK(receive_numbers(in, 5) == numbers(0, 5));
}

TEST_CASE("after a real stop clients get daemon_lost, also while the manager still listens") {
  const TempFolder folder;
  const std::string socket = folder / "activated";
  Daemon daemon({.restarts = true, .environment = {"KEEPER_LISTEN=" + socket}});
  Actor receiver({"open", "receiver", "allocate"}, {"SHMBROKER_SOCKET=" + socket});
  Actor asker({"open"}, {"SHMBROKER_SOCKET=" + socket});
  receiver.start("take");
  // A listener that nobody accepts from, which is all that a socket unit is.
  fs::remove(socket);
  const os::Fd listener = os::listen_at(socket, SOCK_SEQPACKET);
  daemon.process().stop();
  ::kill(daemon.pid(), SIGKILL);
  asker.start("sender");
  REQUIRE(os::poll_until(listener.get(), POLLIN, os::Clock::now() + patience) != 0);
  daemon.process().kill();
  CHECK_HAS(asker.read_line(), "the daemon has ended");
  CHECK_HAS(receiver.read_line(), "the daemon has ended");
  CHECK(receiver.ask("check") == "ok");
}

TEST_CASE("a socket of the wrong kind is refused with the remedy") {
  const TempFolder folder;
  const os::Fd listener = os::listen_at(folder / "stream", SOCK_STREAM);
  ::fcntl(listener.get(), F_SETFD, 0);
  const Outcome outcome =
      run({"bash", "-c",
           "LISTEN_PID=$$ LISTEN_FDS=1 exec \"$0\" --socket \"$1\" 3<&" + std::to_string(listener.get()),
           program("shmbrokerd"), folder / "control"});
  CHECK(outcome.status == 1);
  CHECK_HAS(outcome.errors, "ListenSequentialPacket=");
}

TEST_CASE("the daemon tells the manager its status, and feeds the watchdog while idle") {
  Daemon daemon({.config = R"({"budget": "1GiB"})",
                 .restarts = true,
                 .environment = {"KEEPER_TELLS=1", "WATCHDOG_USEC=100000"}});
  CHECK_HAS(daemon.log_line("STATUS="), "0 sessions, 0 clients, 0 B committed of 1 GiB");
  CHECK(eventually([&] { return lines_with(daemon.process().errors(), "WATCHDOG=1").size() >= 5; }));
  const Actor client({"open", "allocate size=8M"});
  CHECK_HAS(daemon.log_line("STATUS=1 session, 1 client, 8"), " MiB committed of 1 GiB");
}

TEST_CASE("a reload, read on another thread, changes the limits, and a bad file keeps the old ones") {
  Daemon daemon({.config = R"({"budget": "8MiB"})", .restarts = true, .environment = {"KEEPER_TELLS=1"}});
  write_file(daemon.folder / "config.json", R"({"budget": "9MiB"})");
  ::kill(daemon.pid(), SIGHUP);
  CHECK_HAS(daemon.log_line("reloaded"), "9 MiB");
  CHECK(reload(daemon, R"({"budget": "16MiB", "limits": {"sessions": 1}, "log_level": "debug"})").status ==
        0);
  CHECK(budget() == 16 * mib);
  const Session session = Session::open("s");
  CHECK(ERROR_OF(Session::open("t")).errc() == Errc::limit_exceeded);
  CHECK_HAS(daemon.log_line("joined"), "debug");

  const Outcome bad = reload(daemon, R"({"budget": "32MiB", "limit": {}})");
  CHECK(bad.status == 1);
  CHECK_HAS(bad.errors, "keeps its limits");
  CHECK_HAS(daemon.log_line("error: keeps its earlier limits"), "\"limit\": unknown key");
  CHECK_HAS(daemon.log_line("; keeps its earlier limits"), "STATUS=");
  CHECK(budget() == 16 * mib);
  for (const int signal : {SIGKILL, SIGTERM}) {
    daemon.restart(signal);
    CHECK(budget() == 16 * mib);
    CHECK(ERROR_OF(Session::open("t")).errc() == Errc::limit_exceeded);
  }
  CHECK(reload(daemon, R"({"budget": "32MiB"})").status == 0);
  CHECK(budget() == 32 * mib);
}

TEST_CASE("a higher quota lets a waiting allocation go on, and a lower one takes nothing away") {
  const Daemon daemon({.config = R"({"limits": {"bytes": "4MiB"}})"});
  Actor client({"open size=64M", "allocate size=3M"});
  client.start("allocate size=3M");
  REQUIRE(comes_to_wait(WaitReason::quota));
  CHECK(reload(daemon, R"({"limits": {"bytes": "32MiB"}})").status == 0);
  CHECK(inspect().committed_bytes >= 6 * mib);
  CHECK(client.read_line() == "ok");
  CHECK(reload(daemon, R"({"limits": {"bytes": "1MiB"}})").status == 0);
  CHECK(client.ask("check") == "ok");
  CHECK_HAS(client.ask("allocate size=8M"), "quota");
  client.tell("release");
  CHECK(accounts_are_zero());
}

TEST_CASE("an optional configuration may be missing, but not bad") {
  const TempFolder folder;
  const Words check{program("shmbrokerd"), "--check-config", "--config", folder / "c.json",
                    "--config-optional"};
  CHECK(run(check).output == run({program("shmbrokerd"), "--check-config"}).output);
  CHECK(run(Words(check.begin(), check.end() - 1)).status == 1);
  write_file(folder / "c.json", "{");
  CHECK(run(check).status == 1);
}

TEST_CASE("state of a later release is refused and left untouched") {
  const auto [label, offset, complaint] = GENERATE(table<std::string, off_t, std::string>(
      {{"state", 0, "state has format 99"}, {"index", 8, "have format 99"}, {"index", 16, "and layout 99"}}));
  Daemon daemon({.restarts = true, .environment = {"KEEPER_PERSISTS=1", "KEEPER_TELLS=1"}});
  Node::connect().create("other");
  Session session = Session::open("s");
  Sender out = session.sender("c");
  send_numbers(out, 0, 10);
  const pid_t keeper = daemon.process().pid();
  REQUIRE(eventually([&] { return memfds_of(keeper, "segment").size() == 2; }));
  const auto everything = [&] {
    std::map<fs::path, std::string> contents;
    for (const fs::path& file : memfds_of(keeper, "")) contents[file] = start_of(file);
    for (const auto& entry : fs::recursive_directory_iterator(daemon.socket() + ".d")) contents[entry];
    return contents;
  };

  // With the keeper stopped, no daemon runs while the state is changed and looked at.
  daemon.process().stop();
  ::kill(daemon.pid(), SIGKILL);
  REQUIRE(eventually(
      [&] { return has(read_file("/proc/" + std::to_string(daemon.pid()) + "/status"), "zombie"); }));
  const fs::path file = memfds_of(keeper, label).back();
  const char original = start_of(file).at(static_cast<std::size_t>(offset));
  put_byte(file, offset, 99);
  const auto before = everything();
  daemon.process().signal(SIGCONT);
  CHECK_HAS(daemon.log_line("shmbrokerd: release"), complaint);
  CHECK_HAS(daemon.log_line("STATUS=release"), "install the release that ran before");
  CHECK((everything() == before));

  put_byte(file, offset, original);
  REQUIRE(!daemon.process().read_line().empty());
  Receiver in = session.receiver("c");
  CHECK(receive_numbers(in, 10) == numbers(0, 10));
  CHECK(Node::connect().sessions().size() == 2);
}

TEST_CASE("a daemon that stops with no session leaves the manager only its configuration") {
  Daemon daemon({.restarts = true});
  Node::connect().create("s");
  Node::connect().purge("s");
  daemon.restart(SIGTERM);
  CHECK_HAS(daemon.log_line("keeper: restarting"), "with 1 descriptors");
  CHECK(eventually([&] { return memfds_of(daemon.process().pid(), "config").size() == 1; }));
  CHECK(memfds_of(daemon.process().pid(), "").size() == 1);
}

TEST_CASE("limits outlast a bad file and a restart with no session, and the fault is reported") {
  Daemon daemon({.config = R"({"budget": "8MiB"})", .restarts = true});
  const auto metrics = [] { return run(shmctl({"metrics"})).output; };
  CHECK_HAS(metrics(), "\nshmbroker_config_refused 0\n");
  const auto [bad, fault] = GENERATE(table<std::string, std::string>(
      {{R"({"bugdet": "1GiB"})", "\"bugdet\": unknown key"}, {"{\"\xff\33[2J", "config.json\": "}}));
  CHECK(reload(daemon, bad).status == 1);
  for (const int signal : {0, SIGTERM, SIGTERM, SIGKILL}) {
    if (signal != 0) daemon.restart(signal);
    CHECK(budget() == 8 * mib);
    CHECK_HAS(Node::connect().info().config_fault.value_or(""), fault);
    CHECK_HAS(metrics(), "\nshmbroker_config_refused 1\n");
    const std::string finding = lines_with(run(shmctl({"doctor"})).output, "warning  configuration").at(0);
    CHECK_HAS(finding, fault);
    CHECK(!has(finding, "\33"));
  }
  CHECK(reload(daemon, R"({"budget": "9MiB"})").status == 0);
  CHECK_HAS(metrics(), "\nshmbroker_config_refused 0\n");
  CHECK_HAS(run(shmctl({"doctor"})).output, "ok       configuration");
}

TEST_CASE("a thousand sessions outlive a restart") {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  SKIP_UNLESS(files.rlim_max >= 16384, "the limit on open files is below 16384");
  // Their descriptors' names, spelled out, would be too long for the environment of the next daemon.
  Daemon daemon(
      {.config = R"({"limits": {"sessions": 1000, "fds": 8000}, "log_level": "error"})", .restarts = true});
  Node node = Node::connect();
  for (int i = 0; i < 1000; ++i) node.create(std::to_string(i), {.size = mib});
  for (int i = 0; i < 1000; i += 100) node.purge(std::to_string(i));
  daemon.restart(SIGKILL);
  for (int i = 0; i < 1000; i += 100) node.create("again " + std::to_string(i), {.size = 2 * mib});
  daemon.restart(SIGKILL);
  const std::vector<SessionInfo> sessions = Node::connect().sessions();
  CHECK(sessions.size() == 1000);
  CHECK(std::ranges::count(sessions, 2 * mib, &SessionInfo::size_bytes) == 10);
}

TEST_CASE("one user's flood of log lines is counted, and hides no other line") {
  Daemon daemon;
  Node node = Node::connect();
  for (int i = 0; i < 600; ++i) {
    node.create("s", {.size = mib});
    node.purge("s");
  }
  daemon.process().signal(SIGHUP);
  CHECK_HAS(daemon.log_line("reloaded"), "info");
  daemon.process().signal(SIGTERM);
  CHECK(daemon.process().wait() == 0);
  const std::string log = daemon.process().errors();
  CHECK(lines_with(log, "session \"s\"").size() == 1000);
  CHECK_HAS(lines_of(log).back(), "left out 200 lines about user " + std::to_string(::geteuid()));
}

TEST_CASE("a client keeps its descriptor across a restart, and reconnects whoever came first") {
  Daemon daemon({.config = R"({"limits": {"fds": 12}})", .restarts = true});
  Actor first({"open", "sender", "send"});
  Actor second({"open"});
  const auto used = [](Node& node) {
    const std::vector<QuotaInfo> quotas = node.info().quotas;
    return std::ranges::find(quotas, "fds", &QuotaInfo::resource)->used;
  };
  std::vector<Node> newcomers;
  newcomers.push_back(Node::connect());
  const std::uint64_t before = used(newcomers.front());
  const bool lowered = GENERATE(false, true);
  if (lowered) REQUIRE(reload(daemon, R"({"limits": {"fds": 2}})").status == 0);
  daemon.restart(SIGKILL);
  if (!lowered) CHECK(used(newcomers.front()) == before);

  const auto crowd_in = [&] {
    return error_of([&] {
      while (newcomers.size() < 100) used(newcomers.emplace_back(Node::connect()));
    });
  };
  CHECK_HAS(crowd_in().what(), "limits.fds");
  CHECK_HAS(ERROR_OF(Session::open("s")).what(), "limits.fds");
  // Those that only greet neither keep a client out nor pile up.
  std::vector<Node> silent(20);
  for (Node& node : silent) node = Node::connect();
  if (!lowered) CHECK(used(newcomers.front()) == 12 + 2);

  CHECK(first.ask("sender channel=d") == "ok");
  CHECK(second.ask("receiver") == "ok");
  CHECK(second.ask("expect") == "ok");
  CHECK_HAS(ERROR_OF(Node::connect()).what(), "limits.fds");
  silent.clear();
  if (!lowered) CHECK(eventually([&] { return used(newcomers.front()) == 12; }));
}

TEST_CASE("one user's refusals hide no other's in the log") {
  SKIP_UNLESS(::geteuid() == 0, "it needs root");
  const Daemon daemon({.config = R"({"limits": {"sessions": 1}})"});
  fs::permissions(daemon.folder.path(), fs::perms::others_exec, fs::perm_options::add);
  Actor noisy({"user uid=54321", "open"});
  Actor quiet({"user uid=54322", "open"});
  for (Actor* actor : {&noisy, &noisy, &quiet}) CHECK_HAS(actor->ask("open session=t"), "limits.sessions");
  CHECK_HAS(daemon.log_line("refused a request: user 54321"), "warning");
  CHECK_HAS(daemon.log_line("refused a request: user 54322"), "warning");
}
