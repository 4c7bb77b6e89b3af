// How much a channel queues, and for how long.
#include "support/fixture.hpp"

using namespace testing;

namespace {

std::uint64_t send_until_full(Sender& out) {
  std::uint64_t count = 0;
  for (; out.has_room(); ++count) {
    Message message = numbered(out.allocate(64), count);
    REQUIRE(out.try_send(message, patience) == Status::ok);
  }
  Message further = out.allocate(64);
  CHECK(out.try_send(further, 0s) == Status::timeout);
  return count;
}

}  // namespace

TEST_CASE("the buffers of two ends add up, whatever others give") {
  Fixture test;
  Receiver in = test.receiver({.buffer = 5});
  Sender small = test.sender({.buffer = 2});
  Sender large = test.sender({.buffer = 20});
  CHECK(send_until_full(small) == 7);
  CHECK(send_until_full(large) == 25);
  CHECK(inspect().channels.at(0).capacity == 25);
  CHECK(receive_numbers(in, 32).size() == 32);
}

TEST_CASE("a sender with no receiver queues its own buffer, and loses none of it") {
  Fixture test;
  Sender out = test.sender({.buffer = 3});
  CHECK(send_until_full(out) == 3);
  Receiver in = test.receiver({.buffer = 4});
  CHECK(receive_numbers(in, 3) == numbers(0, 3));
}

TEST_CASE("a transient queue is discarded and counted when its last endpoint has gone") {
  Fixture test;
  Sender out = test.sender({.transient = true});
  Actor last({"open", "sender", "send count=2"});
  send_numbers(out, 2, 3);
  out.close();
  CHECK(inspect().channels.at(0).queued_messages == 5);
  last.kill();
  CHECK(accounts_are_zero());
  CHECK(inspect().discarded_messages == 5);

  Receiver in = test.receiver();
  out = test.sender();
  send_numbers(out, 9, 1);
  CHECK(number_of(in.receive().value()) == 9);
}

TEST_CASE("a channel's first label is shown beside its name") {
  Fixture test;
  const Sender out = test.sender({.label = "raw data"});
  const Receiver in = test.receiver({.label = "other"});
  CHECK(inspect().channels.at(0).label == "raw data");
  CHECK_HAS(run({program("shmctl"), "show", "s"}).output, "raw data");
}
