// Devices that are switched from outside.
#include <csignal>
#include <random>

#include "support/catch.hpp"
#include "support/daemon.hpp"

using namespace testing;

namespace {

Words device(const std::string& id, const Words& channels, const Words& more = {"--transport", "shmem"}) {
  Words words{
      program("fairmq_device"), "--id", id, "--session", "s", "--control", "static", "--severity", "fatal",
      "--channel-config"};
  words.insert(words.end(), channels.begin(), channels.end());
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

std::string in(const std::string& address) { return "name=in,type=pull,method=bind,address=" + address; }
std::string out(const std::string& address) { return "name=out,type=push,method=connect,address=" + address; }

std::string as_script(const Words& words) {
  std::string script;
  for (const std::string& word : words) script += " '" + word + "'";
  return script;
}

Words preload() { return {"LD_PRELOAD=" + program("../lib/libshmbroker-fairmq.so")}; }

void await_route(Process& sink, const std::string& route) {
  for (std::string line; line != route;) {
    line = sink.read_line();
    REQUIRE(!line.empty());
  }
}

}  // namespace

TEST_CASE("shmctl run --fairmq switches a script of devices, or says why it has not") {
  const TempFolder folder;
  const std::string transport = GENERATE("shmem", "zeromq");
  const Words options{"--transport", transport, "--count", "100"};
  const std::string address = "ipc://" + folder / "data";
  const std::string script = as_script(device("sink", {in(address)}, options)) + " &" +
                             as_script(device("source", {out(address) + ",linger=60000"}, options)) +
                             " && wait $!";
  const Outcome job = run({program("shmctl"), "run", "--fairmq", "--", "sh", "-c", script});
  INFO(job.errors);
  CHECK(job.status == 0);
  CHECK_HAS(job.output, "via ");
  if (transport == "shmem") {
    CHECK(job.errors.empty());
  } else {
    CHECK_HAS(job.errors, "give them --transport shmem");
  }
  CHECK_HAS(run({program("shmctl"), "run", "--fairmq", "--", "true"}).errors, "linked statically");
}

TEST_CASE("top shows FairMQ's devices and channels by their names") {
  const Daemon daemon;
  Process sink(device("the-sink", {"name=in,type=pull,method=bind,address=ipc://data"}), preload());
  const Process source(device("the-source", {out("ipc://data")}), preload());
  await_route(sink, "via " + std::to_string(source.pid()));
  const std::string shown = run({program("shmctl"), "top"}).output;
  CHECK_HAS(shown, "the-sink");
  CHECK_HAS(shown, "the-source");
  CHECK_HAS(shown, inspect().channels.at(0).label.value());
  sink.signal(SIGINT);
  CHECK(sink.wait() == 0);
}

TEST_CASE("killed FairMQ devices leave no hang and no leak, and restarted ones carry on") {
  const Daemon daemon;
  const Session watcher = Session::open("s", {.size = 64 * mib, .segment_name = "segment 0"});
  const std::array commands{device("source", {out("ipc://raw")}),
                            device("relay", {in("ipc://raw"), out("ipc://cooked")}),
                            device("sink", {in("ipc://cooked")})};
  std::array<std::optional<Process>, 3> running;
  for (std::size_t which = 0; which < 3; ++which) running.at(which).emplace(commands.at(which), preload());
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a test is repeatable
  const bool is_long = std::getenv("SHMBROKER_TEST_LONG") != nullptr;  // NOLINT(concurrency-mt-unsafe)
  for (int kills = is_long ? 1000 : 30; kills >= 0; --kills) {
    await_route(*running[2],
                "via " + std::to_string(running[0]->pid()) + " " + std::to_string(running[1]->pid()));
    const std::size_t victim = random() % 3;
    CHECK(running.at(victim)->kill() == 128 + SIGKILL);
    if (kills != 0) running.at(victim).emplace(commands.at(victim), preload());
  }
  for (std::optional<Process>& process : running) process.reset();
  CHECK(accounts_are_zero());
}
