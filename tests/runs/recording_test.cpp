#include <list>

#include "story.hpp"
#include "support/wiring.hpp"

using namespace testing;

namespace {

/// The session "s" is recorded, and replayed into "t".
struct Studio {
  /// Returns once it taps.
  Process& record(Words words, Words wrapper = {}) {
    for (const std::string& word : shmctl({"record", "--out", file, "s"})) wrapper.push_back(word);
    wrapper.insert(wrapper.end(), words.begin(), words.end());
    Process& recorder = processes.emplace_back(wrapper);
    REQUIRE(
        eventually([&] { return std::filesystem::exists(file) && std::filesystem::file_size(file) != 0; }));
    return recorder;
  }
  [[nodiscard]] Outcome replay(Words words = {"--speed", "max"}) const {
    words.insert(words.begin(), {"replay", "t", file});
    return run(shmctl(words));
  }
  void record_numbers(std::uint64_t count, std::size_t size) {
    Process& recorder = record({"c", "--lossless"});
    Sender out = source.sender("c", {.pattern = broadcast});
    send_numbers(out, 0, count, size);
    out.close();
    REQUIRE(recorder.wait() == 0);
  }

  Daemon daemon;
  std::string file = daemon.folder / "run.mcap";
  Session source = Session::open("s");
  Session target = Session::open("t");
  std::list<Process> processes;
};

}  // namespace

TEST_CASE("a replay has the parts, marks, types and patterns of its recording") {
  Studio studio;
  Sender calibration = studio.source.sender("calibration", {.pattern = broadcast, .retain = 1});
  send_numbers(calibration, 98, 2);
  calibration.close();
  Process& recorder = studio.record({"frames", "calibration", "--lossless"});
  Receiver real = studio.source.receiver("frames", {.senders = 2, .type = "Frame"});
  std::array senders{studio.source.sender("frames"), studio.source.sender("frames")};
  const Words parts{"head", "", std::string(2 * mib, 'x'), "tail"};
  senders[0].send(message_of(studio.source, parts));
  for (Sender& out : senders) out.mark(7);
  senders[1].send(message_of(studio.source, {""}));
  for (Sender& out : senders) out.close();
  CHECK(recorder.wait() == 0);
  CHECK_HAS(recorder.errors(), "recorded 3 messages and missed 0");
  CHECK(real.receive()->total_size() + real.receive()->total_size() == 2 * mib + 8);

  Receiver in = studio.target.receiver("frames", {.senders = 2, .marks = true});
  const Outcome replay = studio.replay({"--speed", "max", "--loop", "2"});
  CHECK((replay.status == 0 && replay.errors == "shmctl: replayed 6 messages\n"));
  for (int pass = 0; pass < 2; ++pass) {
    CHECK(words_of(in.receive().value()) == parts);
    CHECK(next_word(in) == "#7");
    CHECK(words_of(in.receive().value()) == Words{""});
  }
  CHECK(next_word(in) == "end_of_stream");
  CHECK(ERROR_OF(studio.target.receiver("frames", {.type = "Other"})).errc() == Errc::conflict);
  Receiver late = studio.target.receiver("calibration");
  CHECK(next_word(late) == "99");
}

TEST_CASE("a recorder that falls behind says how many it missed, and keeps the times of the sends") {
  Studio studio;
  Process& recorder = studio.record({"c"});
  Sender out = studio.source.sender("c", {.pattern = broadcast});
  recorder.stop();
  send_numbers(out, 0, 1);
  Receiver idle = studio.source.receiver("idle");
  CHECK(next_word(idle, 200ms) == "timeout");
  send_numbers(out, 1, 1499);
  recorder.signal(SIGINT);
  recorder.resume();
  CHECK(recorder.wait() == 0);
  CHECK_HAS(recorder.errors(), "recorded 1024 messages and missed 476");

  Receiver in = studio.target.receiver("c", {.pattern = broadcast});
  const auto before = std::chrono::steady_clock::now();
  CHECK_HAS(studio.replay({"--speed", "0.5"}).errors, "the recorder missed 476 messages on \"c\"");
  CHECK(std::chrono::steady_clock::now() - before >= 400ms);
  CHECK(receive_numbers(in, 1024) == numbers(0, 1024));
}

TEST_CASE("a lossless recorder holds the sender back, and a signal ends it after all that was sent") {
  Studio studio;
  Process& recorder = studio.record({"c", "--lossless"});
  Sender out = studio.source.sender("c", {.capacity = 4096});
  recorder.stop();
  std::uint64_t sent = 0;
  for (std::uint64_t run = 1; run <= 3; out.mark(run++), sent += 10) send_numbers(out, sent, 10);
  for (Message next = numbered(out.allocate(64), sent); out.try_send(next, 0s) == Status::ok;)
    next = numbered(out.allocate(64), ++sent);
  CHECK(sent == 30 + 1024);
  recorder.signal(SIGTERM);
  recorder.resume();
  CHECK(recorder.wait() == 0);
  CHECK_HAS(recorder.errors(), "recorded 1054 messages and missed 0");
}

TEST_CASE("a recorder samples, ends after a count or a time, and keeps an older file") {
  Studio studio;
  Process& recorder = studio.record({"c", "--every", "10", "--count", "3"});
  Sender out = studio.source.sender("c");
  send_numbers(out, 0, 100);
  CHECK(recorder.wait() == 0);
  Receiver in = studio.target.receiver("c");
  CHECK(studio.replay().status == 0);
  CHECK(story(in, 4) == "0 10 20 end_of_stream");

  const std::string first = read_file(studio.file);
  CHECK(run(shmctl({"record", "s", "c", "--out", studio.file, "--seconds", "0.01"})).status == 0);
  CHECK(read_file(studio.file + ".1") == first);
  CHECK(studio.replay().status == 0);
  CHECK(next_word(in) == "end_of_stream");
}

TEST_CASE("a recording that is cut anywhere replays up to its last whole message, and says so") {
  Studio studio;
  const std::size_t size = GENERATE(1000U, 300000U);
  studio.record_numbers(3, size);
  const std::string whole = read_file(studio.file);
  Receiver in = studio.target.receiver("c", {.pattern = broadcast});
  for (std::uint64_t count = 0; count < 3; ++count) {
    const Message last = numbered(studio.source.allocate(size), count);
    const std::size_t end = whole.find(words_of(last).front()) + size;
    for (const std::size_t length : {end - 1, end, end + 5}) {
      write_file(studio.file, whole.substr(0, length));
      const Outcome replay = studio.replay();
      CHECK(replay.status == 0);
      CHECK_HAS(replay.errors, "is cut off");
      Status status = Status::ok;
      CHECK(receive_to_end(in, status) == numbers(0, count + (length >= end ? 1 : 0)));
    }
  }
}

TEST_CASE("a recorder that is killed or finds its disk full leaves a recording, and the stream goes on") {
  Studio studio;
  const bool is_killed = GENERATE(true, false);
  Process& recorder =
      studio.record({"c", "--lossless"}, is_killed ? Words{} : Words{"prlimit", "--fsize=25000"});
  Sender out = studio.source.sender("c", {.capacity = 4096});
  send_numbers(out, 0, 2, 10000);
  REQUIRE(eventually([&] {
    return std::filesystem::file_size(studio.file) > 20000 &&
           read_file(studio.file).find(words_of(numbered(out.allocate(10000), 1)).front()) !=
               std::string::npos;
  }));
  if (is_killed) recorder.kill();
  send_numbers(out, 2, 2000, 10000);
  if (!is_killed) {
    CHECK(recorder.wait() == 1);
    CHECK_HAS(recorder.errors(), "free some space");
  }
  Receiver in = studio.target.receiver("c");
  CHECK_HAS(studio.replay().errors, "is cut off");
  CHECK(story(in, 3) == "0 1 end_of_stream");
}

TEST_CASE("a damaged file, or one that is no recording, gets a clear error") {
  Studio studio;
  const std::size_t size = GENERATE(1000U, 300000U);
  studio.record_numbers(1, size);
  const std::string whole = read_file(studio.file);
  Receiver in = studio.target.receiver("c", {.pattern = broadcast});
  const auto error_for = [&](const std::string& content) {
    write_file(studio.file, content);
    const Outcome replay = studio.replay();
    CHECK(replay.status == 1);
    return replay.errors;
  };
  const auto flipped = [&](std::size_t place) {
    std::string content = whole;
    content[place] = static_cast<char>(content[place] ^ 0x10);
    return content;
  };
  CHECK_HAS(
      error_for(flipped(whole.find(words_of(numbered(studio.source.allocate(size), 0)).front()) + size / 2)),
      "fails its checksum");
  CHECK(next_word(in, 0s) != "0");
  CHECK_HAS(error_for(flipped(8 + 4)), "longer than the file");
  CHECK_HAS(error_for(whole + whole), "two files are joined");
  CHECK_HAS(error_for("hello, world"), "is no MCAP file");
  CHECK_HAS(error_for(""), "is empty");
  CHECK_HAS(run(shmctl({"replay", "t", studio.daemon.folder / ""})).errors, "no regular file");
  CHECK_HAS(studio.replay({"--speed", "0"}).errors, "or the word max");
  write_file(studio.file, whole);
  CHECK_HAS(studio.replay({"--channel", "other"}).errors, "has no channel \"other\"");
}

TEST_CASE("each stored recording replays whole") {
  Studio studio;
  std::size_t found = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(SHMBROKER_SOURCE_DIR "/tests/compatibility")) {
    if (entry.path().extension() != ".mcap") continue;
    ++found;
    studio.file = entry.path();
    Receiver in = studio.target.receiver("frames", {.type = "Frame", .marks = true});
    CHECK(studio.replay().errors == "shmctl: replayed 4 messages\n");
    CHECK(story(in, 2) == "0 #7");
    CHECK(words_of(in.receive().value()) == Words{"head", "", "body"});
    CHECK(story(in, 3) == "2 #8 end_of_stream");
    Receiver late = studio.target.receiver("calibration");
    CHECK(next_word(late) == "99");
  }
  CHECK(found != 0);
}

namespace {

void record_sample(Studio& studio, std::size_t last_size) {
  Process& recorder = studio.record({"frames", "calibration"});
  Sender calibration = studio.source.sender("calibration", {.pattern = broadcast, .retain = 1});
  send_numbers(calibration, 99, 1);
  Sender out = studio.source.sender("frames", {.type = "Frame"});
  send_numbers(out, 0, 1);
  out.mark(7);
  out.send(message_of(studio.source, {"head", "", "body"}));
  send_numbers(out, 2, 1, last_size);
  out.mark(8);
  out.close();
  calibration.close();
  REQUIRE(recorder.wait() == 0);
}

}  // namespace

TEST_CASE("store a recording of this release", "[.record]") {
  Studio studio;
  record_sample(studio, 64);
  write_file(SHMBROKER_SOURCE_DIR "/tests/compatibility/" + std::string(version()) + "/recording.mcap",
             read_file(studio.file));
}

TEST_CASE("the mcap package reads our recordings, and we replay what it writes") {
  const char* const given = std::getenv("SHMBROKER_TEST_PYTHON");  // NOLINT(concurrency-mt-unsafe)
  const std::string python = given != nullptr && std::filesystem::exists(given) ? given : "python3";
  SKIP_UNLESS(run({"sh", "-c", python + " -c 'import mcap'"}).status == 0, "Python has no mcap package");
  const std::string script = SHMBROKER_SOURCE_DIR "/tests/runs/with_mcap.py";
  Studio studio;
  record_sample(studio, 256 * kib + 64);
  const Outcome read = run({python, script, "read", studio.file});
  INFO(read.errors);
  CHECK(read.output ==
        "calibration 64 None\nframes 64 Frame\nframes/marks 8 Frame\nframes 36 Frame\nframes 262208 Frame\n"
        "frames/marks 8 Frame\n6 {'calibration': '0', 'frames': '0'}\n");

  Receiver in = studio.target.receiver("/camera");
  for (const std::string kind : {"chunked", "plain"}) {
    REQUIRE(run({python, script, kind, studio.file}).status == 0);
    CHECK(studio.replay({}).errors == "shmctl: replayed 2 messages\n");
    CHECK(words_of(in.receive().value()) == Words{"first"});
    CHECK(words_of(in.receive().value()) == Words{"second"});
    CHECK(next_word(in) == "end_of_stream");
  }
  for (const std::string kind : {"zstd", "lz4"}) {
    REQUIRE(run({python, script, kind, studio.file}).status == 0);
    CHECK_HAS(studio.replay().errors, "has the compression \"" + kind + "\"");
  }
}
