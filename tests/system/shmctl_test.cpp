#include <csignal>
#include <random>

#include "os/socket.hpp"
#include "support/catch.hpp"
#include "support/daemon.hpp"

using namespace testing;
namespace fs = std::filesystem;

namespace {

Words shmctl(Words words) {
  words.insert(words.begin(), program("shmctl"));
  return words;
}

std::string noise(std::size_t size) {
  std::minstd_rand random(static_cast<unsigned>(size) + 1);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

/// Also for a process that is not our child, and may stay a zombie.
bool has_ended(const std::string& pid) {
  const std::string status = read_file("/proc/" + pid + "/status");
  return status.empty() || status.find("zombie") != std::string::npos;
}

}  // namespace

TEST_CASE("a file arrives whole by send and recv") {
  const Daemon daemon;
  const std::string link = name_of(GENERATE(Link::ring, Link::zeromq));
  for (const std::size_t size : {0UL, 1UL, 8192UL, 1'000'001UL}) {
    const std::string content = noise(size);
    write_file(daemon.folder / "in", content);
    Process send(shmctl({"send", "s", "c", daemon.folder / "in", "--chunk", "4 kb", "--link", link}));
    const Outcome recv = run(shmctl({"recv", "s", "c", daemon.folder / "out", "--link", link}));
    CHECK(recv.status == 0);
    CHECK(send.wait() == 0);
    CHECK((recv.errors + send.errors()).empty());
    CHECK((read_file(daemon.folder / "out") == content));
  }
  Process recv(shmctl({"recv", "s", "c", "--size", "100"}));
  REQUIRE(eventually([] { return !Node::connect().sessions().empty(); }));
  CHECK(run(shmctl({"send", "s", "c"}), noise(1000)).status == 0);
  CHECK(recv.read_all() == noise(1000));
  CHECK(recv.wait() == 0);
  CHECK(Node::connect().sessions().empty());
}

TEST_CASE("a transfer that is cut off never looks like a whole one") {
  const Daemon daemon;
  const TempFolder folder;
  write_file(folder / "out", "older");
  Process recv(shmctl({"recv", "s", "c", folder / "out"}));
  Process send(shmctl({"send", "s", "c", "--chunk", "1k"}));
  send.write(noise(2500));
  // Two chunks have gone, and the sender waits for the rest of the third.
  REQUIRE(eventually([&] {
    if (Node::connect().sessions().empty()) return false;
    const std::vector<ChannelInfo> channels = inspect().channels;
    const std::vector<ClientInfo> clients = inspect().clients;
    const auto sender = std::ranges::find(clients, send.pid(), &ClientInfo::pid);
    return !channels.empty() && channels[0].received_messages == 2 && sender != clients.end() &&
           sender->held_messages == 1;
  }));
  const int signal = GENERATE(SIGKILL, SIGINT);
  if (GENERATE(true, false)) {
    // A signal that comes just before a read is seen when that read ends.
    send.signal(signal);
    send.close_input();
    CHECK(send.wait() != 0);
    CHECK(recv.wait() == 1);
    CHECK_HAS(recv.errors(), "the transfer is incomplete");
  } else {
    recv.signal(signal);
    CHECK(recv.wait() != 0);
    CHECK(inspect().client_count == 1);
    send.close_input();
    CHECK(send.wait() == 1);
    CHECK_HAS(send.errors(), "a receiver died or failed");
  }
  CHECK(read_file(folder / "out") == "older");
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("a full disk or an unreadable input fails both sides") {
  const Daemon daemon;
  const bool disk_full = GENERATE(true, false);
  Process recv(shmctl({"recv", "s", "c", disk_full ? "/dev/full" : daemon.folder / "out"}));
  const Outcome send = run(shmctl({"send", "s", "c", disk_full ? "/dev/zero" : "/proc/self/mem"}));
  CHECK(send.status == 1);
  CHECK(recv.wait() == 1);
  CHECK_HAS(disk_full ? recv.errors() : send.errors,
            disk_full ? "No space left on device; free some space" : "Input/output error");
  CHECK(!fs::exists(daemon.folder / "out"));
  CHECK(Node::connect().sessions().empty());
}

TEST_CASE("send into a session that others keep full fails with the figures") {
  const Daemon daemon;
  const Actor hoarder({"open size=8MiB", "receiver", "allocate size=7MiB"});
  const Outcome send = run(shmctl({"send", "s", "c", "--chunk", "4M", "--memory-timeout", "0"}), "data");
  CHECK(send.status == 1);
  CHECK_HAS(send.errors, "cannot allocate 4 MiB: the session is full: 1 MiB of 8 MiB is free");
}

TEST_CASE("bad input to shmctl gives the cause and the exit status") {
  const Daemon daemon;
  const std::vector<std::tuple<Words, int, std::string>> cases{
      {{}, 2, "shmctl [OPTIONS] [SUBCOMMAND]"},
      {{"frobnicate"}, 2, "frobnicate"},
      {{"send", "s"}, 2, "CHANNEL"},
      {{"send", "s", "c", "--chunk", "lots"}, 2, "\"lots\" is not a size"},
      {{"send", "s", "c", "--chunk", "0"}, 2, "the size is 0"},
      {{"send", "s", "c", "--link", "pigeon"}, 2, "zeromq"},
      {{"purge"}, 2, "--stale"},
      {{"run"}, 2, "there is no command"},
      {{"send", "s", "c", "--size", "1M", "--chunk", "2M"}, 1, "chunks of 2 MiB: the session is 1 MiB"},
      {{"send", "s", "c", daemon.folder / "absent"}, 1, "No such file"},
      {{"send", "s", "c", daemon.folder.path()}, 1, "Is a directory"},
      {{"recv", "s", "c", daemon.folder / "absent/out"}, 1, "No such file"},
      {{"recv", "a\033[2Jb", "c"}, 1, R"("a\x1b[2Jb" has a control character)"},
      {{"show", "absent"}, 1, "session \"absent\": there is no such session"},
      {{"create", "s", "--size", "100T"}, 1, "is impossible"},
      {{"create", "s", "--users", "root,no such user"}, 1, "no user \"no such user\""}};
  for (const auto& [words, status, cause] : cases) {
    const Outcome outcome = run(shmctl(words));
    CHECK_HAS(outcome.errors, cause);
    CHECK(outcome.status == status);
  }
  CHECK(Node::connect().sessions().empty());
  Process alone(shmctl({"list"}), {"SHMBROKER_SOCKET=" + daemon.folder / "absent"});
  CHECK(alone.wait() == 1);
  CHECK_HAS(alone.errors(), "start shmbrokerd");
}

TEST_CASE("list and show print aligned tables and JSON") {
  const Daemon daemon;
  CHECK(run(shmctl({"list", "--json"})).output == "[]\n");
  const Actor client(
      {"open session=探\"x size=1GiB name=reader", "sender", "send count=2 size=1000", "allocate size=48"});
  const Session other = Session::open("abcdef", {.size = mib});
  const std::string table = run(shmctl({"list"})).output;
  CHECK_HAS(table, "\nabcdef   ");
  CHECK_HAS(table, "\n探\"x     ");
  CHECK_HAS(table, "1 GiB  2 KiB");
  CHECK_HAS(table, "1 MiB    0 B");
  CHECK_HAS(run(shmctl({"list", "--json"})).output,
            "\"size_bytes\": 1073741824,\n    \"used_bytes\": 2048,\n    \"client_count\": 1");
  const std::string json = run(shmctl({"show", "探\"x", "--json"})).output;
  for (const std::string& part :
       Words{R"("name": "探\"x")", R"("live_messages": 3)", "\"pid\": " + std::to_string(client.pid()),
             R"("held_messages": 1)", R"("held_bytes": 48)", R"("queued_messages": 2)", R"("regions": [])"}) {
    CHECK_HAS(json, part);
  }
}

TEST_CASE("a persistent session keeps its queue with no client until it is purged") {
  const Daemon daemon;
  for (const char* name : {"s", "busy"}) CHECK(run(shmctl({"create", name, "--size", "60GiB"})).status == 0);
  CHECK_HAS(run(shmctl({"create", "s", "--size", "1G"})).errors,
            "size 1 GiB conflicts with the session's size 60 GiB");
  Actor({"open", "sender", "send count=3", "leave"}).kill();
  Actor({"open", "receiver", "expect count=2", "leave"}).kill();
  CHECK(inspect().live_messages == 1);

  const Session busy = Session::open("busy");
  CHECK_HAS(run(shmctl({"purge", "busy"})).errors, "it has 1 client; end them, or purge with --force");
  CHECK_HAS(run(shmctl({"purge", "--stale", "--dry-run"})).output, "would purge session \"s\"");
  CHECK(Node::connect().sessions().size() == 2);
  CHECK(run(shmctl({"purge", "--stale"})).status == 0);
  CHECK(Node::connect().sessions().at(0).name == "busy");
  CHECK(run(shmctl({"purge", "busy", "--force"})).status == 0);
  CHECK(Node::connect().sessions().empty());
}

TEST_CASE("run gives the command its words and a daemon and returns its status") {
  const Outcome listed = run(shmctl(
      {"run", "--", "sh", "-c", R"("$0" list --json; echo "$1"; exit 7)", program("shmctl"), "[a,b]"}));
  CHECK(listed.output == "[]\n[a,b]\n");
  CHECK(listed.status == 7);
  CHECK(listed.errors.empty());
  CHECK(run(shmctl({"run", "--", "no such command"})).status == 127);

  const TempFolder folder;
  write_file(folder / "bad.json", R"({"budgte": 1})");
  for (const Words& command :
       {shmctl({"run", "--config", folder / "bad.json", "--", "true"}),
        Words{program("shmbrokerd"), "--check-config", "--config", folder / "bad.json"}}) {
    const Outcome refused = run(command);
    CHECK(refused.status == 1);
    CHECK_HAS(refused.errors, "bad.json\": \"budgte\": unknown key");
  }
  CHECK(run({program("shmbrokerd"), "--check-config", "--config",
             SHMBROKER_SOURCE_DIR "/examples/shmbrokerd.json"})
            .status == 0);
}

TEST_CASE("run leaves nothing behind whichever of its processes is killed") {
  const TempFolder folder;
  Process runner(shmctl({"run", "--", "sh", "-c", "echo $$; exec sleep 1000"}),
                 {"XDG_RUNTIME_DIR=" + folder.path().string()});
  const std::string command = runner.read_line();
  const std::string self = std::to_string(runner.pid());
  const std::string daemon = std::to_string(
      os::peer_credentials(os::connect_to(fs::directory_iterator(folder.path())->path() / "control")).pid);
  const std::string victim = Words{self, command, daemon}.at(GENERATE(0U, 1U, 2U));
  const int signal = GENERATE(SIGKILL, SIGTERM);
  ::kill(std::stoi(victim), signal);
  if (victim == daemon && signal == SIGTERM) ::kill(std::stoi(command), signal);  // the daemon alone stays
  CHECK(runner.wait() > 128);
  CHECK(eventually([&] { return has_ended(command) && has_ended(daemon); }));
  CHECK(fs::is_empty(folder.path()));
}

TEST_CASE("a private daemon outlasts the signals to a whole job, and serves its last client") {
  const TempFolder folder;
  Process runner(shmctl({"run", "--", "sh", "-c", "echo $SHMBROKER_SOCKET; exec sleep 1000"}),
                 {"XDG_RUNTIME_DIR=" + folder.path().string()});
  const std::string socket = runner.read_line();
  const auto daemon = static_cast<pid_t>(os::peer_credentials(os::connect_to(socket)).pid);
  const std::string command = read_file("/proc/" + std::to_string(runner.pid()) + "/task/" +
                                        std::to_string(runner.pid()) + "/children");
  Actor client({"open", "sender"}, {"SHMBROKER_SOCKET=" + socket});
  const int signal = GENERATE(SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGRTMIN + 3);
  ::kill(daemon, signal);
  runner.signal(signal);
  REQUIRE(eventually([&] {
    return read_file("/proc/" + std::to_string(runner.pid()) + "/task/" + std::to_string(runner.pid()) +
                     "/children") != command;
  }));
  for (const char* step : {"receiver wait=block", "time_out", "send size=8MiB", "expect"}) client.tell(step);
  // Longer than a daemon stays that has had no signal.
  for (int round = 0; round < 12; ++round) client.tell("time_out");
  client.tell("allocate size=32MiB");
  client.tell("leave");
  CHECK(runner.wait() == 128 + signal);
  CHECK(fs::is_empty(folder.path()));
}

TEST_CASE("a private daemon's files outlast the cleaning of old ones") {
  SKIP_UNLESS(run({"sh", "-c", "command -v systemd-tmpfiles"}).status == 0,
              "systemd-tmpfiles is not installed");
  const TempFolder folder;
  const TempFolder rules;
  write_file(rules / "clean.conf", "e " + folder.path().string() + " - - - 0\n");
  write_file(folder / "stale", "");
  Process runner(shmctl({"run", "--", "sh", "-c", "echo $SHMBROKER_SOCKET; exec cat"}),
                 {"XDG_RUNTIME_DIR=" + folder.path().string()});
  ::setenv("SHMBROKER_SOCKET", runner.read_line().c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  Actor consumer({"open", "receiver"});
  run({"systemd-tmpfiles", "--clean", rules / "clean.conf"});
  REQUIRE(!fs::exists(folder / "stale"));
  Actor producer({"open", "sender"});
  CHECK(comes_to_use_zeromq(producer, consumer));
  runner.close_input();
  CHECK(runner.wait() == 0);
}

TEST_CASE("the rest of a stream that lost a receiver or a sender is not taken for a file") {
  const Daemon daemon;
  Actor producer({"open", "sender", "send count=10", "close"});
  CHECK(run(shmctl({"recv", "s", "c", "/dev/full"})).status == 1);
  CHECK_HAS(run(shmctl({"recv", "s", "c", daemon.folder / "out"})).errors, "another receiver died or failed");
  CHECK(!fs::exists(daemon.folder / "out"));

  Actor({"open", "sender", "send"}).kill();
  CHECK_HAS(run(shmctl({"send", "s", "c"})).errors, "it still holds a transfer that was cut off");
  CHECK(run(shmctl({"recv", "s", "c", "/dev/null"})).status == 1);
  write_file(daemon.folder / "log", "earlier ");
  Process recv(
      {"sh", "-c", R"(exec "$0" recv s c /dev/fd/1 >>"$1")", program("shmctl"), daemon.folder / "log"});
  CHECK(run(shmctl({"send", "s", "c"}), "later").status == 0);
  CHECK(recv.wait() == 0);
  CHECK(read_file(daemon.folder / "log") == "earlier later");
}

TEST_CASE("run --fairmq starts nothing without the kit, and says how to get it") {
  SKIP_UNLESS(!std::filesystem::exists(program("../lib/libshmbroker-fairmq.so")), "the kit is built");
  const Outcome job = run({program("shmctl"), "run", "--fairmq", "--", "echo", "started"});
  CHECK((job.status != 0 && job.output.empty()));
  CHECK_HAS(job.errors, "CMAKE_PREFIX_PATH");
}
