// Topology files, ranks, and shmtimeframe under a launcher.
#include "topology.hpp"

using namespace testing;
using namespace timeframe;

namespace {

const std::string members =
    R"("senders": ["a:1", {"address": "b:10", "count": 2}], "builders": ["tcp://[fd00::1]:7"])";

}  // namespace

TEST_CASE("ranks count the sampler, then senders, then builders") {
  const TempFolder folder;
  write_file(folder / "t",
             "\xef\xbb\xbf{ // the farm\r\n" + members +
                 R"(, "sampler": {"address": "s:1", "reports": "s:2", "part_size": "2 KiB"},})");
  const Topology topology = Topology::load(folder / "t");
  CHECK(topology.ranks() == 5);
  CHECK(topology.part_size() == 2048);
  CHECK(topology.place_of(3).role == Role::sender);
  CHECK(topology.place_of(3).index == 2);
  CHECK(topology.place_of(4).role == Role::builder);
  CHECK_HAS(ERROR_OF(topology.place_of(5)).what(), "start 5 processes");
  CHECK(run({program("shmtimeframe"), folder / "t", "--hosts"}).output == "s\na\nb\nb\nfd00::1\n");
}

TEST_CASE("a faulty topology is refused with its file, key and cause") {
  using Case = std::pair<std::string, std::string>;
  const auto [keys, cause] = GENERATE(values<Case>({
      {R"("senders": ["a:1"])", R"("builders" is missing)"},
      {R"("senders": [], "builders": ["a:1"])", "senders: it is []"},
      {R"("senders": ["a"], "builders": ["a:1"])", R"(senders[0]: it is "a"; give HOST:PORT)"},
      {R"("senders": ["a:1"], "builders": ["tcp://a:1"])", "given twice"},
      {R"("senders": ["*:1"], "builders": ["a:1"])", "by which the others reach it"},
      {R"("senders": ["a,type=pub:1"], "builders": ["a:1"])", "HOST:PORT"},
      {R"("senders": [{"address": "a:65535", "count": 2}], "builders": ["a:1"])", "from 1 to 65535"},
      {R"("senders": [{"address": "a:2", "priority": -1}], "builders": ["a:1"])", "senders[0].priority"},
      {members + R"(, "stager_factor": 1)", R"(did you mean "stagger_factor"?)"},
      {members + R"(, "when_full": "dorp")", R"(did you mean "drop"?)"},
      {members + R"(, "buffer_size": "lots")", "buffer_size: "},
      {members + R"(, "frames_in_progress": 1.5)", "a whole number"},
      {members + R"(, "heartbeat_timeout_ms": 100)", "3 or more times"},
      {members + R"(, "senders": [])", "twice"},
  }));
  const TempFolder folder;
  write_file(folder / "t.json", "{" + keys + "}");
  const Error error = ERROR_OF(Topology::load(folder / "t.json"));
  CHECK(error.errc() == Errc::invalid_argument);
  CHECK_HAS(error.what(), "t.json");
  CHECK_HAS(error.what(), cause);
}

TEST_CASE("shmtimeframe says what is wrong with its rank") {
  const Site site(2, 1, "");
  const Words command{program("shmtimeframe"), site.path()};
  Process unlaunched(command);
  CHECK(unlaunched.wait() == 2);
  CHECK_HAS(unlaunched.errors(), "start 3 of it with mpirun or srun");
  Process miscounted(command, {"SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=2"});
  CHECK(miscounted.wait() == 1);
  CHECK_HAS(miscounted.errors(), "give it -n 3");
  const auto absent = site.start("builder", 1);
  CHECK(absent->wait() == 1);
  CHECK_HAS(absent->errors(), "no builder 1");
}

TEST_CASE("a sampler says who has not come") {
  const Site site(2, 1, "", R"("start_timeout_ms": 50)");
  const Error error = ERROR_OF(Sampler(site.topology()).run());
  CHECK(error.errc() == Errc::unreachable);
  CHECK_HAS(error.what(), "0 of 2 senders and 0 of 1 builders");
}

TEST_CASE("under mpirun, each process takes its role from its rank") {
  SKIP_UNLESS(run({"/bin/sh", "-c", "mpirun --version | grep 'Open MPI'"}).status == 0, "it needs Open MPI");
  const Daemon daemon;
  const Site site(3, 2, patient, R"("rate": 200, "frames": 40, "part_size": 10000)");
  write_file(daemon.folder / "hosts", run({program("shmtimeframe"), site.path(), "--hosts"}).output);
  const Outcome outcome = run({"mpirun",
                               "--allow-run-as-root",
                               "--oversubscribe",
                               "--mca",
                               "plm",
                               "isolated",
                               "--mca",
                               "oob_tcp_if_include",
                               "lo",
                               "--hostfile",
                               daemon.folder / "hosts",
                               "--map-by",
                               "seq",
                               "--bind-to",
                               "none",
                               "-n",
                               "6",
                               program("shmtimeframe"),
                               site.path(),
                               "--check",
                               "--json"});
  INFO(outcome.errors);
  REQUIRE(outcome.status == 0);
  CHECK(total(outcome.output, "parts_sent") == 120);
  CHECK(total(outcome.output, "frames_checked") == 40);
}

TEST_CASE("with Slurm's variables, each process takes its role from its rank") {
  const Daemon daemon;
  const Site site(2, 1, patient, R"("rate": 200, "frames": 10, "part_size": 0)");
  std::deque<Process> tasks;
  for (int rank = 0; rank < 4; ++rank) {
    tasks.emplace_back(Words{program("shmtimeframe"), site.path(), "--check"},
                       Words{"SLURM_PROCID=" + std::to_string(rank), "SLURM_STEP_NUM_TASKS=4"});
  }
  CHECK_HAS(tasks[0].read_all(), "sampler: frames_sent=10 frames_built=10");
  CHECK_HAS(tasks[2].read_all(), "sender 1: parts_sent=10");
  CHECK_HAS(tasks[3].read_all(), "frames_checked=10");
  for (Process& task : tasks) CHECK(task.wait() == 0);
}

TEST_CASE("a sampler counts every frame, and times those after the warm-up") {
  const Daemon daemon;
  const Site site(1, 1, patient, R"("rate": 200, "frames": 10, "warm_up_frames": 4, "part_size": 8)");
  const auto sender = site.start("sender");
  const Process builder({program("shmtimeframe"), site.path(), "--role", "builder", "--check"});
  Sampler sampler(site.topology());
  sampler.run();
  CHECK(sampler.counter(timeframe::Count::frames_built) == 10);
  CHECK(sampler.build_times().count() == 6);
  CHECK(sampler.intervals().count() == 6);
}

TEST_CASE("a histogram's quantiles are right to one percent") {
  Histogram histogram;
  CHECK(histogram.quantile(0.5) == 0);
  for (std::uint64_t value = 1; value <= 1000; ++value) histogram.add(value * value);
  for (const double share : {0.001, 0.01, 0.5, 0.99, 1.0})
    CHECK(std::abs(static_cast<double>(histogram.quantile(share)) / (1e6 * share * share) - 1) < 0.01);
  CHECK(histogram.count_below(100) == 9);
  CHECK(std::abs(histogram.mean() - 333833.5) < 0.01);
  CHECK(std::abs(histogram.rms() - 298421.7) < 1);
}
