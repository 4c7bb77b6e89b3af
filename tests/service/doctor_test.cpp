#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "helpers.hpp"

using namespace testing;

namespace {

/// Each check's findings, as "level: detail -> remedy".
struct Diagnosis {
  explicit Diagnosis(const std::string& before = "") {
    const Outcome outcome = run({"sh", "-c", before + " exec \"$0\" doctor --json", program("shmctl")});
    status = outcome.status;
    for (const auto& finding : nlohmann::json::parse(outcome.output)) {
      const std::string level = finding.at("level");
      CHECK(finding.at("remedy").is_null() == (level == "ok"));
      of[finding.at("check")] += level + ": " + finding.at("detail").get<std::string>() + " -> " +
                                 (level == "ok" ? "" : finding.at("remedy").get<std::string>()) + "\n";
    }
  }

  int status = 0;
  std::map<std::string, std::string> of;
};

}  // namespace

TEST_CASE("doctor passes a sound node, and knows whether a restart is safe") {
  const bool restarts = GENERATE(true, false);
  const Daemon daemon({.config = R"({"budget": "16MiB"})", .restarts = restarts});
  Diagnosis diagnosis;
  CHECK(diagnosis.status == 0);
  for (const char* check : {"socket", "versions", "quotas", "sessions", "budget", "cgroup", "address space"})
    CHECK_HAS(diagnosis.of[check], "ok: ");
  CHECK_HAS(diagnosis.of["restart"], restarts ? "ok: " : "note: sessions end with this daemon");
  const bool has_pool = number_after("/proc/meminfo", "HugePages_Total:") != 0;
  CHECK_HAS(diagnosis.of["huge pages"], has_pool ? "the pool has " : "hugepages-2048kB/nr_hugepages");
  CHECK_HAS(run(shmctl({"doctor"})).output, "ok       socket         the daemon answers at");
}

TEST_CASE("doctor says what is wrong with the socket") {
  const TempFolder folder;
  const std::string there = "export SHMBROKER_SOCKET='" + folder / "control" + "';";
  const auto says = [&](const std::string& part) {
    Diagnosis diagnosis(there);
    CHECK(diagnosis.status == 1);
    CHECK_HAS(diagnosis.of["socket"], part);
    CHECK(diagnosis.of.contains("huge pages"));
  };
  says("does not exist -> run `systemctl enable --now shmbrokerd.socket`");
  write_file(folder / "control", "");
  says("is not a socket");
  std::filesystem::remove(folder / "control");
  Process daemon({program("shmbrokerd"), "--socket", folder / "control"});
  static_cast<void>(Node::connect({.socket = folder / "control", .connect_timeout = patience}));
  daemon.kill();
  says("(Connection refused) -> start shmbrokerd");
}

TEST_CASE("doctor names the limit that is in the way") {
  const Daemon daemon({.config = R"({"budget": "7000GiB", "limits": {"sessions": 2}})"});
  Node::connect().create("left", {.size = mib});
  Actor({"open session=left", "sender", "send", "receiver", "take"}).kill();
  const Session second = Session::open("s", {.size = mib});
  Diagnosis diagnosis("ulimit -Sn 200; ulimit -Sl 16;");
  CHECK(diagnosis.status == 0);
  CHECK_HAS(diagnosis.of["budget"], "warning: 6.84 TiB is more than the node's");
  CHECK_HAS(diagnosis.of["quotas"], "has 2 of its 2 sessions -> raise \"limits.sessions\"");
  CHECK_HAS(diagnosis.of["open files"], "warning: the limit of 200 ");
  CHECK_HAS(diagnosis.of["locked memory"], "may lock 16 KiB");
  CHECK_HAS(diagnosis.of["sessions"], "has no client, and keeps");
  CHECK_HAS(diagnosis.of["sessions"], "lost 1 message with receivers that died");
#ifndef SHMBROKER_SANITIZED  // a sanitizer needs terabytes of it
  CHECK_HAS(Diagnosis("ulimit -v 8388608;").of["address space"], "warning: the limit is 8 GiB");
  CHECK_HAS(Diagnosis("ulimit -v 1048576;").of["address space"], "failure: the limit is 1 GiB");
#endif
}

TEST_CASE("doctor names the key that applies, and how this daemon is reloaded") {
  const auto [restarts, manager, how] = GENERATE(
      table<bool, std::string, std::string>({{false, "1", "send the daemon SIGHUP"},
                                             {true, "1", "`systemctl reload shmbrokerd`"},
                                             {true, "700", "`systemctl --user reload shmbrokerd`"}}));
  const std::string uid = std::to_string(::geteuid());
  const Daemon daemon({.config = R"({"users": {")" + uid + R"(": {"sessions": 1}}})",
                       .restarts = restarts,
                       .environment = {"MANAGERPID=" + manager}});
  const Session session = Session::open("s");
  const passwd* user = ::getpwuid(::geteuid());  // NOLINT(concurrency-mt-unsafe)
  CHECK_HAS(Diagnosis().of["quotas"], "raise \"users." + (user == nullptr ? uid : user->pw_name) +
                                          ".sessions\" in \"" + daemon.folder / "config.json" + "\", then " +
                                          how);
  CHECK_HAS(ERROR_OF(Session::open("t")).what(), R"(raise "sessions" in its entry of "users")");
}

TEST_CASE("doctor says no more of a restart than the manager does") {
  const auto [size, verdict] = GENERATE(table<std::string, std::string>(
      {{"", "if the unit has FileDescriptorStoreMax="},
       {"0", "warning: the service manager keeps 0 descriptors"},
       {"16", "warning: the service manager keeps 16 descriptors"},
       {"32768", "ok: a service manager keeps the sessions across a restart"}}));
  const Daemon daemon({.restarts = true, .environment = {"FDSTORE=" + size}});
  CHECK_HAS(Diagnosis().of["restart"], verdict);
  CHECK(Node::connect().info().keeps_state == (size != "0"));
}

TEST_CASE("doctor names the group that a socket admits") {
  const Words powerless{"setpriv", "--bounding-set=-all", "--inh-caps=-all", program("shmctl"), "doctor"};
  SKIP_UNLESS(::geteuid() == 0, "it needs root");
  SKIP_UNLESS(is_installed("setpriv"), "it needs setpriv");
  const Daemon daemon;
  REQUIRE(::chown(daemon.socket().c_str(), 54321, 54322) == 0);
  REQUIRE(::chmod(daemon.socket().c_str(), 0660) == 0);
  const Outcome outcome = run(powerless);
  CHECK(outcome.status == 1);
  CHECK_HAS(outcome.output, R"(it has mode 0660, owner "54321" and group "54322")");
  CHECK_HAS(outcome.output, R"(-> join the group "54322")");
}
