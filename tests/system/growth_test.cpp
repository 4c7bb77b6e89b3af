// What comes and goes leaves nothing behind that grows with the length of a run.
#include <csignal>

#include "support/fixture.hpp"

using namespace testing;

TEST_CASE("restarts of a worker do not add to what may wait on its queue") {
  Fixture test;
  Sender out = test.sender({.capacity = 8});
  Receiver slow = test.receiver();
  std::uint64_t sent = 0;
  for (int restart = 0; restart < 20; ++restart) {
    const Receiver worker = test.receiver();
    for (Message message = numbered(out.allocate(64), sent); out.try_send(message, 0s) == Status::ok;)
      message = numbered(out.allocate(64), ++sent);
  }
  CHECK((sent >= 16 && sent <= 32));
  CHECK(inspect().channels.at(0).receivers == 1);
  CHECK(receive_numbers(slow, sent) == numbers(0, sent));
  send_numbers(out, 0, 8);
  CHECK(receive_numbers(slow, 8) == numbers(0, 8));
}

TEST_CASE("deaths of a worker that reads ahead do not add to what may wait on its queue") {
  Fixture test;
  Sender out = test.sender({.capacity = 8, .redeliver = 1});
  Receiver slow = test.receiver();
  std::uint64_t sent = 0;
  for (int restart = 0; restart < 8; ++restart) {
    Actor worker({"open", "receiver"});
    const std::uint64_t before = sent + (restart == 0 ? 8 : 0);
    for (Message message = numbered(out.allocate(64), sent); out.try_send(message, 0s) == Status::ok;)
      message = numbered(out.allocate(64), ++sent);
    worker.tell("take count=" + std::to_string(sent - before));
    worker.kill();
    CHECK(inspect().client_count == 1);
  }
  CHECK((sent >= 16 && sent <= 32));
  Numbers got = receive_numbers(slow, sent);
  std::ranges::sort(got);
  CHECK(got == numbers(0, sent));
  send_numbers(out, 0, 8);
  CHECK(receive_numbers(slow, 8) == numbers(0, 8));
}

TEST_CASE("a frozen tap keeps nothing of senders that have gone, and is told what it missed") {
  Fixture test;
  Sender creator = test.sender({.pattern = Pattern::broadcast});
  Receiver tap = test.receiver({.tap = true});
  creator.close();
  const auto come_and_go = [&](std::uint64_t first) {
    for (std::uint64_t number = first; number < first + 100; ++number) {
      Sender out = test.sender();
      send_numbers(out, number, 1);
    }
    return inspect().committed_bytes;
  };
  const std::uint64_t before = come_and_go(0);
  CHECK(come_and_go(100) <= before + 64 * kib);
  CHECK(receive_numbers(tap, 1) == Numbers{199});
  CHECK(tap.missed() == 199);
  CHECK(inspect().channels.at(0).discarded_messages == 199);
}

TEST_CASE("channels with only an end of stream left are outside the quota, and still give that end") {
  Daemon daemon({.config = R"({"limits": {"channels": 4}})", .restarts = true});
  Session session = Session::open("s");
  for (int job = 0; job < 20; ++job) {
    session.sender(std::to_string(job)).close();
    if (job == 10) daemon.restart(SIGKILL);
  }
  std::vector<Receiver> receivers;
  for (int job = 0; job < 4; ++job) {
    receivers.push_back(session.receiver(std::to_string(job)));
    CHECK(receivers.back().try_receive(patience).status() == Status::end_of_stream);
  }
  CHECK(ERROR_OF(session.receiver("4")).errc() == Errc::limit_exceeded);
}

TEST_CASE("thousands of short senders all reach a receiver that comes later") {
  const Daemon daemon;
  Session session = Session::open("s");
  for (std::uint64_t number = 0; number < 2000; ++number) {
    Sender out = session.sender("c");
    send_numbers(out, number, 1);
  }
  Receiver in = session.receiver("c");
  Status end{};
  Numbers got = receive_to_end(in, end);
  std::ranges::sort(got);
  CHECK(got == numbers(0, 2000));
  CHECK(end == Status::end_of_stream);
  CHECK(accounts_are_zero());
}

TEST_CASE("a configuration with many objects is refused for its first fault") {
  const TempFolder folder;
  std::string text = R"({"hits":[)";
  for (int count = 0; count < 120000; ++count) text += R"({"e":1},)";
  write_file(folder / "hits.json", text + R"({"e":1,"e":2}]})");
  const Outcome outcome = run({program("shmbrokerd"), "--config", folder / "hits.json", "--check-config"});
  CHECK(outcome.status == 1);
  CHECK_HAS(outcome.errors, "given twice");
}
