// Worker pools when nothing fails. This process is the parent.
#include <fcntl.h>

#include <cstring>
#include <thread>

#include "batch.hpp"

using namespace testing;

TEST_CASE("every strategy gives the output of a serial run") {
  EVERY_STRATEGY("serial");
  Batch batch(way, {3000, 0, 1, 2500});
  batch.options.ordered = true;
  batch.options.window = GENERATE(1U, 64U, 4096U);
  const Report report = batch.run();
  CHECK(batch.output() == lines(0, 5501));
  CHECK(report.events == 5501);
  CHECK(report.files == Words{batch.outputs / "out.txt"});
}

TEST_CASE("an empty input gives an empty output") {
  EVERY_STRATEGY("serial");
  Batch batch(way, GENERATE(Numbers{0}, Numbers()));
  CHECK(batch.run().events == 0);
  CHECK(batch.names() == Words{"out.txt"});
  CHECK(batch.output().empty());
}

TEST_CASE("workers share what was initialised once, and each starts and finalises once") {
  Batch batch("single events", {100});
  const Tally calls;
  std::vector<char> state;
  batch.job.initialise = [&] { state.assign(state.size() + 64 * mib, 7); };
  batch.job.start = [&](std::size_t /*worker*/) { *calls += 1; };
  batch.job.finalise = [&](std::size_t worker) { *calls += std::uint64_t{16} << (4 * worker); };
  batch.before = [&](const Event& event) {
    if (state.at(event.index * kib) != 7) throw std::runtime_error("the state is lost");
  };
  const Report report = batch.run();
  CHECK(*calls == 0x1113);
  CHECK(state.size() == 64 * mib);
  for (const workers::WorkerReport& worker : report.workers) {
    CHECK(worker.shared_bytes >= 64 * mib);
    CHECK((worker.private_bytes > 0 && worker.private_bytes < 64 * mib));
  }
  CHECK(report.peak_pss_bytes >= 64 * mib);
}

TEST_CASE("large results wait in bounded memory, behind a slow output or a slow event") {
  Batch batch(GENERATE("single events", "chunks"), {400});
  const Tally made;
  const bool is_ordered = GENERATE(false, true);
  // Until nothing more is made, or too much.
  const auto stall = [&] {
    for (std::uint64_t seen = UINT64_MAX; std::exchange(seen, *made) != seen;)
      std::this_thread::sleep_for(200ms);
  };
  std::uint64_t collected = 0;
  std::uint64_t most = 0;
  batch.options.ordered = is_ordered;
  batch.job.process = [&](const Event& event, std::string& result) {
    if (is_ordered && event.index == 0) stall();
    result.assign(mib, 'x');
    *made += 1;
  };
  batch.job.collect = [&](const Event& /*event*/) {
    if (collected == 0) stall();
    most = std::max<std::uint64_t>(most, *made - collected++);
  };
  batch.options.output.reset();
  CHECK(batch.run().events == 400);
  CHECK(collected == 400);
  CHECK(most <= (is_ordered ? 140 : 70));
}

TEST_CASE("a slow event holds up no other, not even of its own chunk") {
  const std::string way = GENERATE("single events", "chunks");
  Batch batch(way, {50000});
  const Tally done;
  batch.options.attempts = 1;
  batch.before = [&](const Event& event) {
    if (event.index == 0 && !eventually([&] { return *done == 49999; }))
      throw std::runtime_error("it held others up");
    ++*done;
  };
  batch.run();
  CHECK(sorted_numbers(batch.output()) == numbers(0, 50000));
}

TEST_CASE("in order, no more results than the window wait for a slow event") {
  EVERY_STRATEGY();
  Batch batch(way, {1, 500, 500});
  const Tally begun;
  batch.options.ordered = true;
  batch.options.window = 50;
  std::uint64_t most_ahead = 0;
  batch.job.collect = [&](const Event& result) {
    if (result.input == 0) most_ahead = *begun;
  };
  batch.before = [&](const Event& event) {
    ++*begun;
    if (event.input == 0) eventually([&] { return *begun >= 50; });
  };
  batch.run();
  CHECK((most_ahead == 50 || (way == "whole inputs" && most_ahead == 51)));
  CHECK(batch.output() == lines(0, 1001));
}

TEST_CASE("a new file starts every N events, or when the key changes") {
  EVERY_STRATEGY("serial");
  Batch batch(way, {150, 100});
  batch.options.events_per_file = 70;
  batch.job.key = [](const Event& event) { return number_of(event) / 100; };
  std::string partial;
  batch.job.collect = [&](const Event& result) {
    if (result.text() == "80\n") partial = batch.names().back();
  };
  CHECK(batch.run().files.size() == 5);
  CHECK(partial == "out.000001.txt.partial");
  CHECK(batch.output() == lines(0, 250));
  CHECK(read_file(batch.outputs / "out.000001.txt") == lines(70, 30));
  CHECK(read_file(batch.outputs / "out.000004.txt") == lines(200, 50));
}

TEST_CASE("each worker can write files of its own") {
  EVERY_STRATEGY();
  Batch batch(way, {300, 300, 300, 300});
  batch.options.output_per_worker = true;
  batch.run();
  CHECK(batch.names() == Words{"out.w0.txt", "out.w1.txt", "out.w2.txt"});
  CHECK(sorted_numbers(batch.output()) == numbers(0, 1200));
}

TEST_CASE("a strategy's functions choose the chunks and the inputs") {
  Batch batch("", {10, 10, 10});
  batch.options.workers = 1;
  batch.options.strategy =
      Strategy::whole_inputs([](auto waiting, std::size_t /*worker*/) { return waiting.back(); });
  batch.run();
  CHECK(batch.output() == lines(20, 10) + lines(10, 10) + lines(0, 10));
  batch.options.strategy =
      Strategy::whole_inputs([](auto /*waiting*/, std::size_t /*worker*/) { return 9U; });
  CHECK_HAS(batch.run(1).failure, "picked input 9");
  const Tally asked;
  batch.options.strategy =
      Strategy::chunks([&](std::size_t /*waiting*/, std::size_t /*workers*/) { return ++*asked * 0; });
  batch.run();
  CHECK(*asked == 30);
}

TEST_CASE("no more workers finalise at once than were allowed") {
  Batch batch("single events", {10});
  const std::uint64_t allowed = GENERATE(1U, 2U);
  const Tally entered;
  const Tally left;
  batch.options.workers = 4;
  batch.options.finalise_at_once = allowed;
  batch.job.finalise = [&](std::size_t /*worker*/) {
    const std::uint64_t place = ++*entered;
    if (!eventually([&] { return *entered >= (place + allowed - 1) / allowed * allowed; }))
      throw std::runtime_error("too few at once");
    const std::uint64_t begun = *entered;
    if (begun > *left + allowed) throw std::runtime_error("too many at once");
    ++*left;
  };
  batch.run();
  CHECK(*left == 4);
}

TEST_CASE("lines and records of any size arrive whole") {
  EVERY_STRATEGY("serial");
  Batch batch(way, {0});
  batch.options.ordered = true;
  const std::string large(3 * mib, 'x');
  write_file(batch.options.inputs->front(),
             "\xef\xbb\xbf"
             "a\r\n\n" +
                 large + "\nlast");
  batch.run();
  CHECK((batch.output() == "a\n\n" + large + "\nlast\n"));

  const std::string text = lines(0, 100000);
  write_file(batch.options.inputs->front(), text);
  batch.job.process = [](const Event& event, std::string& result) { result = event.text(); };
  for (const std::size_t size : {1000U, 5000U, 300000U}) {
    batch.job.read = workers::read_records(size);
    CHECK(batch.run().events == (text.size() + size - 1) / size);
    CHECK((batch.output() == text));
  }
}

TEST_CASE("an input far larger than the session goes through") {
  Batch batch("single events", {0});
  batch.options.session_size = 32 * mib;
  batch.job.read = [](const std::string& /*input*/, workers::Events& events) {
    for (std::uint64_t number = 0; number < 200; ++number) {
      const std::size_t size = (1 + number % 5) * mib;
      std::memcpy(events.allocate(size).last(8).data(), &number, 8);
      events.emit(size);
    }
  };
  batch.job.process = [](const Event& event, std::string& result) {
    result = lines(number_in(event.bytes.last(8)), 1);
  };
  batch.run();
  CHECK(sorted_numbers(batch.output()) == numbers(0, 200));
}

TEST_CASE("a result may be larger than the session, and an event may not") {
  EVERY_STRATEGY();
  Batch batch(way, {6});
  batch.options.session_size = 4 * mib;
  batch.options.output.reset();
  const auto result_for = [](std::uint64_t index) {
    return std::string(5 * mib, static_cast<char>('a' + index)) + ".";
  };
  batch.job.process = [&](const Event& event, std::string& result) { result = result_for(event.index); };
  int right = 0;
  batch.job.collect = [&](const Event& result) {
    right += result.text() == result_for(result.index) ? 1 : 0;
  };
  batch.run();
  CHECK(right == 6);
  batch.job.read = workers::read_records(2 * mib);
  if (way != "whole inputs") CHECK_HAS(batch.run(1).failure, "raise `session_size`");
}

TEST_CASE("bad options are refused before anything is initialised") {
  Batch batch("single events", {1});
  batch.job.initialise = [] { FAIL("it was initialised"); };
  const auto refusal = [&](const std::function<void(workers::Options&)>& change) {
    workers::Options options = batch.options;
    change(options);
    return std::string(ERROR_OF(workers::run(batch.job, options)).what());
  };
  CHECK_HAS(refusal([](auto& options) { options.inputs.reset(); }), "`inputs` is missing");
  CHECK_HAS(refusal([](auto& options) { options.workers = 5000; }), "up to 4000");
  CHECK_HAS(refusal([](auto& options) { options.window = 0; }), "`window` is 0");
  CHECK_HAS(refusal([](auto& options) { options.output = options.inputs->front(); }), "replace the input");
  write_file(batch.outputs / "out.w2.000001.txt", "1\n");
  CHECK_HAS(refusal([&](auto& options) {
              options.inputs = {{batch.outputs / "./out.w2.000001.txt"}};
              options.output_per_worker = true;
              options.events_per_file = 5;
            }),
            "replace the input");
  CHECK_HAS(refusal([&](auto& options) { options.output = batch.outputs / "no/out"; }), "make its folder");
  CHECK_HAS(refusal([](auto& options) { options.ordered = options.output_per_worker = true; }),
            "shared writer");
}

TEST_CASE("each worker has its own offset in a file that was open before the fork, and all share a log") {
  Batch batch("single events", {50});
  write_file(batch.inputs / "constants", "abcdef");
  os::Fd constants;
  os::Fd log;
  const int access = GENERATE(O_RDONLY, O_RDWR, O_RDWR | O_APPEND);
  const Tally right;
  batch.job.initialise = [&] {
    constants.reset(::open((batch.inputs / "constants").c_str(), access));
    ::lseek(constants.get(), 2, SEEK_SET);
    std::filesystem::remove(batch.inputs / "constants");
    log.reset(::open((batch.inputs / "log").c_str(), O_WRONLY | O_CREAT, 0600));
  };
  batch.job.finalise = [&](std::size_t /*worker*/) {
    char next = 0;
    if (::read(constants.get(), &next, 1) == 1 && next == 'c' && ::write(log.get(), "x", 1) == 1) ++*right;
  };
  batch.run();
  CHECK(*right == 3);
  CHECK(::lseek(constants.get(), 0, SEEK_CUR) == 2);
  CHECK(read_file(batch.inputs / "log") == "xxx");
}
