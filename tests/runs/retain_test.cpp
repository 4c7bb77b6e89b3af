#include <thread>

#include "story.hpp"

using namespace testing;

TEST_CASE("a new receiver gets the retained messages first, and shares their buffers") {
  Fixture test;
  Sender out = test.sender({.pattern = broadcast, .retain = 3});
  send_numbers(out, 0, 5);
  Receiver in = test.receiver({.lossy = GENERATE(false, true)});
  Receiver other = test.receiver();
  send_numbers(out, 5, 1);
  const Message first = in.receive().value();
  CHECK(first.bytes().data() == other.receive()->bytes().data());
  CHECK((number_of(first) == 2 && !first.is_writable()));
  CHECK(story(in, 3) == "3 4 5");
  CHECK(has_nothing(in));
  Node::connect().purge("s", {.retained = "c"});
}

TEST_CASE("retained messages outlive their senders and the daemon, are shown, and can be purged") {
  Daemon daemon({.restarts = true});
  Session session = Session::open("s");
  Actor({"open", "sender pattern=broadcast retain=2", "send count=3 size=1M"}).kill();
  Actor({"open", "sender", "send first=3 size=1M"}).kill();
  daemon.restart(SIGKILL);
  REQUIRE(eventually([] { return inspect().used_bytes == 2 * mib; }));
  CHECK((channel_info().retained_messages == 2 && channel_info().retained_bytes == 2 * mib));
  CHECK((channel_info().queued_messages == 0 && inspect().committed_bytes >= 2 * mib));
  CHECK_HAS(run(shmctl({"show", "s"})).output, "2 of 2");
  Receiver in = session.receiver("c");
  CHECK(story(in, 2) == "2 3");
  in.close();

  CHECK(run(shmctl({"purge", "s", "--retained", "c", "--dry-run"})).status == 0);
  CHECK(channel_info().retained_messages == 2);
  CHECK_HAS(run(shmctl({"purge", "s", "--retained", "other"})).errors, "no channel \"other\" that retains");
  CHECK(run(shmctl({"purge", "s", "--retained", "c"})).status == 0);
  CHECK(accounts_are_zero());
  CHECK(inspect().channels.empty());
}

TEST_CASE("receivers that join a running broadcast see no gap and no duplicate") {
  Fixture test;
  const std::size_t retain = GENERATE(1U, 5U);
  Sender out = test.sender({.pattern = broadcast, .capacity = 64, .retain = retain});
  send_numbers(out, 0, retain);
  std::atomic<std::uint64_t> sent = retain;
  std::jthread sender([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      send_numbers(out, sent, 1);
      if (++sent % 500 == 0) out.mark(sent);
    }
  });
  for (int round = 0; round < 200; ++round) {
    Receiver in = test.receiver();
    const std::uint64_t opened_at = sent;
    const Numbers seen = receive_numbers(in, 20);
    REQUIRE(seen == numbers(seen.front(), 20));
    REQUIRE(seen.front() + retain <= opened_at + 2);
  }
  sender = {};
  Node::connect().purge("s", {.retained = "c"});
}

TEST_CASE("parts and blocks of regions are retained too") {
  Fixture test;
  Region region = test.session.create_region(mib, nullptr);
  Receiver early = test.receiver({.pattern = broadcast});
  Sender out = test.sender({.retain = 1});
  std::array parts{numbered(region.message(0, 64), 9), numbered(out.allocate(128), 9)};
  out.send(Message::join(parts));
  early.close();
  const Message got = Session::open("s", {.read_only = true}).receiver("c").receive().value();
  CHECK((number_of(got) == 9 && got.part_count() == 2 && got.total_size() == 192));
  Node::connect().purge("s", {.retained = "c"});
}

TEST_CASE("retain is checked") {
  Fixture test;
  CHECK_HAS(ERROR_OF(test.sender({.retain = 1})).what(), "only a broadcast retains");
  CHECK_HAS(ERROR_OF(test.sender({.pattern = broadcast, .retain = 1025})).what(), "from 0 to 1024");
  const Sender out = test.sender({.pattern = broadcast, .retain = 1});
  CHECK(ERROR_OF(test.receiver({.retain = 2})).errc() == Errc::conflict);
}
