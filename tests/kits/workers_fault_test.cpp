// Worker pools when processes die, and inputs and disks fail.
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <csignal>
#include <future>
#include <iostream>
#include <random>
#include <thread>

#include "batch.hpp"

using namespace testing;

namespace {

std::uint64_t crashes_in(const Report& report) {
  std::uint64_t crashes = 0;
  for (const workers::WorkerReport& worker : report.workers) crashes += worker.crashes;
  return crashes;
}

void crash() { ::kill(::getpid(), SIGKILL); }

/// Kills this process after that time, wherever it then is.
timer_t set_fuse(std::chrono::nanoseconds time) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  const itimerspec when{{}, {0, time.count()}};
  ::timer_create(CLOCK_MONOTONIC, &event, &timer);
  ::timer_settime(timer, 0, &when, nullptr);
  return timer;
}

bool has_ended(std::uint64_t pid) {
  const std::string path = "/proc/" + std::to_string(pid) + "/cwd";
  return ::access(path.c_str(), F_OK) != 0;
}

}  // namespace

TEST_CASE("each result is written once, wherever workers are killed") {
  EVERY_STRATEGY();
  const std::string writer = GENERATE("ordered", "unordered", "per worker");
  INFO(writer);
  constexpr std::uint64_t count = 20000;
  Batch batch(way, {5000, 5000, 5000, 5000});
  batch.options.ordered = writer == "ordered";
  batch.options.output_per_worker = writer == "per worker";
  batch.options.events_per_file = 997;
  batch.options.attempts = 255;
  const Tally fuses;
  const Tally begun;
  batch.before = [&, life = 0](const Event& /*event*/) mutable {
    ++*begun;
    if (++life != 2 || *fuses >= 60) return;
    timer_t fuse = set_fuse(1ns * (1 + std::mt19937_64(++*fuses)() % 100000));
    if (*begun > count - 3000) ::timer_delete(fuse);  // a death in finalisation would fail the run
  };
  const Report report = batch.run();
  CHECK(crashes_in(report) >= 3);
  CHECK(report.events == count);
  CHECK(report.files.size() == batch.names().size());
  CHECK((sorted_numbers(batch.output()) == numbers(0, count)));
  if (writer == "ordered") CHECK((batch.output() == lines(0, count)));
}

TEST_CASE("an event is tried again, and one that keeps failing is set aside") {
  EVERY_STRATEGY("serial");
  Batch batch(way, {50, 50});
  batch.options.ordered = true;
  batch.options.log_folder = batch.inputs / "logs";
  batch.before = [&](const Event& event) {
    const std::uint64_t number = number_of(event);
    if (number == 99) throw std::runtime_error("bad\ntrack");
    if (way == "serial" || (number != 0 && (number != 60 || event.failures == 2))) return;
    std::cout << "last words\n";
    crash();
  };
  const Report report = batch.run(3);
  const std::uint64_t first = way == "serial" ? 0 : 1;
  CHECK(batch.output() == lines(first, 99 - first));
  REQUIRE(report.set_aside.size() == 1 + first);
  CHECK(report.set_aside.back().input == 1);
  CHECK(report.set_aside.back().index == 49);
  CHECK_HAS(report.summary, R"(threw "bad\x0atrack")");
  if (way == "serial") return;
  CHECK(crashes_in(report) == 8);
  CHECK_HAS(report.set_aside.front().cause, "killed by signal 9");
  std::string logs;
  for (const char* worker : {"0", "1", "2"})
    logs += read_file(batch.inputs / "logs/worker-" + worker + ".log");
  CHECK_HAS(logs, "last words\n[worker ");
  CHECK_HAS(logs, "in event 10 of the input");
}

TEST_CASE("a file that a dead worker had only begun does not outlive the run") {
  Batch batch("single events", {1});
  batch.options.workers = 1;
  batch.options.attempts = 1;
  batch.options.output_per_worker = true;
  batch.options.events_per_file = 5;
  batch.before = [&](const Event& /*event*/) {
    write_file(batch.outputs / "out.w0.000000.txt.partial", "0");  // as a death within the write leaves it
    crash();
  };
  batch.run(3);
  CHECK(batch.names().empty());
}

TEST_CASE("an unreadable input fails the run, and leaves the earlier output as it was") {
  EVERY_STRATEGY("serial");
  const bool is_folder = GENERATE(false, true);
  Batch batch(way, {100});
  batch.options.inputs->push_back(is_folder ? batch.inputs.path().string() : batch.inputs / "absent");
  write_file(*batch.options.output, "earlier");
  const Report report = batch.run(1);
  CHECK_HAS(report.failure, batch.options.inputs->back());
  CHECK_HAS(report.failure, (is_folder ? "Is a directory" : "No such file"));
  CHECK(batch.output() == "earlier");
}

TEST_CASE("a death fails a run whose worker read from a pipe, which cannot be read again") {
  Batch batch("whole inputs", {});
  std::array<int, 2> ends{};
  REQUIRE(::pipe(ends.data()) == 0);
  const os::Fd in(ends[0]);
  REQUIRE(::write(os::Fd(ends[1]).get(), "0\n1\n", 4) == 4);
  batch.options.inputs = {{"/dev/fd/" + std::to_string(in.get())}};
  batch.before = [](const Event& /*event*/) { crash(); };
  CHECK_HAS(batch.run(1).failure, "cannot be read again");
}

TEST_CASE("a run leaves alone the file that another is writing") {
  Batch batch("serial", {10});
  std::string refusal;
  batch.job.collect = [&](const Event& result) {
    if (result.index == 5) refusal = workers::run({.process = batch.job.process}, batch.options).failure;
  };
  batch.run();
  CHECK_HAS(refusal, "another run writes");
  CHECK(batch.output() == lines(0, 10));
}

TEST_CASE("a full disk fails the run, and leaves only whole files") {
  const bool has_own_mounts =
      ::unshare(CLONE_NEWNS) == 0 && ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
  SKIP_UNLESS(has_own_mounts, "it needs root, to mount a small disk");
  EVERY_STRATEGY("serial");
  Batch batch(way, {20000, 20000});
  batch.options.output_per_worker = GENERATE(false, true);
  batch.options.events_per_file = 1000;
  REQUIRE(::mount("disk", batch.outputs.path().c_str(), "tmpfs", 0, "size=64k") == 0);
  const std::shared_ptr<void> mounted(nullptr,
                                      [&](void*) { ::umount2(batch.outputs.path().c_str(), MNT_DETACH); });
  const Report report = batch.run(1);
  CHECK_HAS(report.failure, "No space left on device; make room");
  CHECK(!report.files.empty());
  CHECK(report.files.size() == batch.names().size());
  for (const std::string& file : report.files) CHECK(sorted_numbers(read_file(file)).size() == 1000);
}

TEST_CASE("a failure outside any event fails the run, and says where") {
  Batch batch("single events", {10});
  SECTION("start throws") {
    batch.job.start = [](std::size_t /*worker*/) { throw std::runtime_error("no GPU"); };
    CHECK_HAS(batch.run(1).failure, "no GPU");
  }
  SECTION("start crashes") {
    batch.job.start = [](std::size_t /*worker*/) { crash(); };
    CHECK_HAS(batch.run(1).failure, "8 times in a row");
  }
  SECTION("the reader crashes") {
    batch.job.read = [](const std::string& /*input*/, workers::Events& /*events*/) { crash(); };
    CHECK_HAS(batch.run(1).failure, "the reader was killed by signal 9");
  }
  SECTION("finalise crashes") {
    batch.job.finalise = [](std::size_t /*worker*/) { crash(); };
    CHECK_HAS(batch.run(1).failure, "while it finalised");
  }
  SECTION("collect throws") {
    batch.job.collect = [](const Event& /*result*/) { throw std::runtime_error("no database"); };
    CHECK_HAS(batch.run(1).failure, "no database");
  }
}

TEST_CASE("Ctrl-C, or the death of the parent, ends all workers") {
  SKIP_UNLESS(!under_tsan, "TSan starts a thread in a forked child, and a pool refuses to run beside one");
  const int signal = GENERATE(SIGINT, SIGTERM, SIGKILL);
  Batch batch("single events", {10});
  const std::array<Tally, 3> pids;
  batch.job.start = [&](std::size_t worker) { *pids.at(worker) = static_cast<std::uint64_t>(::getpid()); };
  batch.before = [](const Event& /*event*/) { ::pause(); };
  const pid_t parent = ::fork();
  if (parent == 0) {
    static_cast<void>(std::signal(SIGINT, SIG_DFL));  // a shell's background jobs ignore it
    ::_exit(workers::run(batch.job, batch.options).exit_status);
  }
  CHECK(eventually([&] { return std::ranges::all_of(pids, [](const Tally& pid) { return *pid != 0; }); }));
  ::kill(parent, signal);
  int status = 0;
  ::waitpid(parent, &status, 0);
  CHECK((signal == SIGKILL || WEXITSTATUS(status) == 128 + signal));
  for (const Tally& pid : pids) CHECK(eventually([&] { return has_ended(*pid); }));
  CHECK(batch.names().empty());
}

TEST_CASE("a pool is not forked from a process that has another thread") {
  Batch batch("single events", {10});
  std::promise<void> release;
  std::jthread thread;
  batch.job.initialise = [&] {
    thread = std::jthread([&] { release.get_future().wait(); });
    ::pthread_setname_np(thread.native_handle(), "geometry");
  };
  const Error error = ERROR_OF(workers::run(batch.job, batch.options));
  release.set_value();
  // TSan starts a thread of its own with the first other one.
  CHECK_HAS(error.what(), under_tsan ? R"(("workers_tests", "geometry"))" : R"(other threads ("geometry"))");
}
