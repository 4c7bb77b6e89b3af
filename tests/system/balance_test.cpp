// At rest, every message of a channel is received, queued or discarded.
#include "support/fixture.hpp"

using namespace testing;

namespace {

/// Sent, addressed, received, queued and discarded.
Numbers balance() {
  const ChannelInfo channel = inspect().channels.at(0);
  return {channel.sent_messages, channel.addressed_messages, channel.received_messages,
          channel.queued_messages, channel.discarded_messages};
}

}  // namespace

TEST_CASE("a queue balances through a death and a redelivery") {
  Fixture test;
  const std::uint64_t again = GENERATE(0U, 3U);
  Sender out = test.sender({.redeliver = again});
  send_numbers(out, 0, 10);
  Actor worker({"open", "receiver", "expect count=2", "take count=3"});
  CHECK(balance() == Numbers{10, 10, 5, 5, 0});
  worker.kill();
  CHECK(balance() == Numbers{10, 10, 5 - again, 5 + again, 0});
  Receiver in = test.receiver();
  out.close();
  Status end{};
  CHECK(receive_to_end(in, end).size() == 5 + again);
  CHECK(balance() == Numbers{10, 10, 10, 0, 0});
}

TEST_CASE("a broadcast counts what nobody heard, what was missed and what was left behind") {
  Fixture test;
  Sender out = test.sender({.pattern = Pattern::broadcast});
  send_numbers(out, 0, 4);
  CHECK(balance() == Numbers{4, 4, 0, 0, 4});

  Receiver lossy = test.receiver({.lossy = true, .backlog = 2});
  send_numbers(out, 4, 5);
  CHECK(balance() == Numbers{9, 9, 0, 2, 7});
  CHECK(receive_numbers(lossy, 1) == Numbers{7});
  CHECK(balance() == Numbers{9, 9, 1, 1, 7});

  Actor subscriber({"open", "receiver"});
  send_numbers(out, 9, 3);
  subscriber.tell("take");
  CHECK(balance() == Numbers{12, 15, 2, 4, 9});
  subscriber.kill();
  lossy.close();
  CHECK(balance() == Numbers{12, 15, 2, 0, 13});
  out.close();
  CHECK(inspect().channels.empty());
  CHECK(Numbers{inspect().discarded_messages, inspect().lost_messages} == Numbers{13, 1});
}

TEST_CASE("a request whose requester has given up counts as discarded") {
  Fixture test;
  Receiver in = test.receiver({.pattern = Pattern::request});
  Sender out = test.sender();
  Message request = out.allocate(8);
  CHECK(out.try_request(request, 0s).status() == Status::timeout);
  CHECK(balance() == Numbers{1, 1, 0, 1, 0});
  CHECK(in.try_receive(0s).status() == Status::timeout);
  CHECK(balance() == Numbers{1, 1, 0, 0, 1});
}

TEST_CASE("show and top name a stopped client, what a slice keeps, a mistyped channel, and regions apart") {
  Daemon daemon;
  Session session = Session::open("s", {.size = 16 * mib});
  Region region = session.create_region(32 * mib, nullptr);
  const Message block = region.message(0, 32 * mib);
  Sender out = session.sender("c");
  Sender mistyped = session.sender("rseults");
  const Receiver in = session.receiver("results");
  send_numbers(out, 0, 1, 4 * mib);
  send_numbers(mistyped, 0, 1, kib);
  Actor worker({"open name=worker", "receiver", "take", "slice", "slice", "drop"});
  worker.stop();

  const ClientInfo client = inspect().clients.at(1);
  CHECK(Numbers{client.held_bytes, client.kept_bytes, client.kept_shared_bytes} ==
        Numbers{16, 4 * mib, 4 * mib});
  const std::string show = run({program("shmctl"), "show", "s"}).output;
  CHECK_HAS(show, "4 MiB of 16 MiB, and 32 MiB in regions");
  for (const std::string& view : {show, run({program("shmctl"), "top", "--interval", "0.01"}).output}) {
    CHECK_HAS(view, "worker (stopped)");
    CHECK_HAS(view, "nobody receives from \"rseults\", and nobody sends to \"results\"");
  }
  CHECK_HAS(daemon.log_line("no receiver"), "while \"results\" has no sender");
}
