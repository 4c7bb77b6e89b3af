// An idle receiver of a queue takes what waits for the others.
#include <poll.h>

#include <csignal>

#include "support/fixture.hpp"

using namespace testing;

namespace {

Numbers sorted(Numbers all) {
  std::ranges::sort(all);
  return all;
}

bool has_nothing(Receiver& in) { return in.try_receive(0s).status() == Status::timeout; }

}  // namespace

TEST_CASE("an idle receiver takes what waits for a busy or stopped one, in the order of each link") {
  Fixture test;
  Receiver in = test.receiver({.wait = GENERATE(Wait::spin, Wait::block, Wait::adaptive)});
  Actor slow({"open", "receiver"});
  Sender out = test.sender();
  send_numbers(out, 0, 20);
  const std::uint64_t first = std::stoull(slow.ask("next"));
  if (GENERATE(false, true)) slow.stop();
  out.close();

  Numbers expected;
  for (std::uint64_t own = 1 - first; own < 20; own += 2) expected.push_back(own);
  for (std::uint64_t other = first + 2; other < 20; other += 2) expected.push_back(other);
  Status end{};
  CHECK(receive_to_end(in, end) == expected);
  CHECK(end == Status::end_of_stream);
  const ChannelInfo channel = inspect().channels.at(0);
  CHECK((channel.received_messages == 20 && channel.queued_messages == 0));
  slow.resume();
  CHECK_HAS(slow.ask("take"), "end_of_stream");
}

TEST_CASE("a receiver that is added shares the backlog, even of a sender that has gone") {
  Fixture test;
  Receiver first = test.receiver();
  Actor sender({"open", "sender", "send count=9"});
  CHECK(receive_numbers(first, 1) == numbers(0, 1));
  if (GENERATE(false, true)) sender.kill();
  Receiver added = test.receiver();
  for (std::uint64_t number = 1; number < 9; number += 4) {
    std::array<Message, 2> batch;
    REQUIRE(added.receive_batch(batch).value() == 2);
    CHECK(Numbers{number_of(batch[0]), number_of(batch[1])} == numbers(number, 2));
    CHECK(receive_numbers(first, 2) == numbers(number + 2, 2));
  }
}

TEST_CASE("a sender gets the room back that a rival makes, and may go round the ring of a stopped receiver") {
  Fixture test;
  Receiver in = test.receiver({.capacity = GENERATE(1U, 3U)});
  Actor stopped({"open", "receiver", "time_out"});
  Actor sender({"open", "sender wait=block"});
  stopped.stop();
  sender.start("send count=500");
  CHECK(sorted(receive_numbers(in, 500)) == numbers(0, 500));
  CHECK(sender.read_line() == "ok");
  in.close();
  stopped.resume();
  REQUIRE(inspect().channels.at(0).receivers == 1);
  sender.tell("send");
  CHECK(stopped.ask("next") == "500");
}

TEST_CASE("a message that goes to a busy receiver wakes one that sleeps") {
  Fixture test;
  Receiver in = test.receiver();
  const Actor busy({"open", "receiver"});
  std::array senders{test.sender(), test.sender()};
  // Nothing but a sender ends a sleep in the program's own poll.
  pollfd readable{in.fd(), POLLIN, 0};
  for (std::uint64_t number = 0; number < 12; ++number) {
    while (::poll(&readable, 1, 0) != 0) REQUIRE(has_nothing(in));
    send_numbers(senders.at(number % 3 % 2), number, 1);
    REQUIRE(::poll(&readable, 1, std::chrono::milliseconds(patience).count()) == 1);
    CHECK(number_of(in.try_receive(0s).value()) == number);
  }
}

TEST_CASE("senders that all choose one sleeping receiver wake as many as there are messages") {
  const Daemon daemon;
  Session session = Session::open("s");
  const ChannelOptions ring{.link = Link::ring};
  std::array workers{session.receiver("c", ring), session.receiver("c"), session.receiver("c")};
  std::array senders{session.sender("c"), session.sender("c")};
  std::vector<pollfd> readable;
  for (Receiver& worker : workers) {
    readable.push_back({worker.fd(), POLLIN, 0});
    REQUIRE(has_nothing(worker));
  }
  REQUIRE(::poll(readable.data(), readable.size(), 0) == 0);
  for (Sender& sender : senders) send_numbers(sender, 0, 1);
  CHECK(::poll(readable.data(), readable.size(), 0) == 2);
}

TEST_CASE("a Poller names a receiver that can take what waits for another") {
  Fixture test;
  const Receiver busy = test.receiver();
  Sender out = test.sender();
  send_numbers(out, 7, 1);
  Receiver in = test.receiver();
  Poller poller;
  poller.add(in, 1);
  std::array<std::uint64_t, 1> tags{};
  CHECK(poller.try_wait(tags, 0s));
  CHECK(number_of(in.try_receive(0s).value()) == 7);
  CHECK(poller.try_wait(tags, 0s).status() == Status::timeout);
}

TEST_CASE("a receiver that does not balance neither takes from others nor is taken from") {
  Fixture test;
  Receiver apart = test.receiver(
      GENERATE(ChannelOptions{.balance = false}, ChannelOptions{.framing = Framing::every_handle}));
  Receiver in = test.receiver();
  const Receiver busy = test.receiver();
  Sender out = test.sender();
  send_numbers(out, 0, 9);
  static_cast<void>(receive_numbers(in, 6));
  CHECK(has_nothing(in));
  send_numbers(out, 9, 3);
  const Numbers own = receive_numbers(apart, 4);
  CHECK(own == Numbers{own[0], own[0] + 3, own[0] + 6, own[0] + 9});
  CHECK(has_nothing(apart));
  CHECK(receive_numbers(in, 2).size() == 2);

  const Error error = ERROR_OF(test.receiver({.balance = true, .framing = Framing::every_handle}));
  CHECK(error.errc() == Errc::invalid_argument);
  CHECK_HAS(error.what(), "leave one of them out");
}

TEST_CASE("the links of a receiver that balances go to another that does") {
  Fixture test;
  Actor first({"open", test.with_link("receiver")});
  std::array senders{test.sender(), test.sender()};
  for (Sender& sender : senders) send_numbers(sender, 0, 2);
  Receiver apart = test.receiver({.balance = false});
  Receiver heir = test.receiver();
  first.kill();
  REQUIRE(inspect().client_count == 1);
  CHECK(has_nothing(apart));
  CHECK(receive_numbers(heir, 1) == numbers(0, 1));
  heir.close();
  CHECK(sorted(receive_numbers(apart, 3)) == Numbers{0, 1, 1});
}

TEST_CASE("a message that a rival has taken is its debt, and holds the end back") {
  Fixture test;
  Receiver in = test.receiver({.redeliver = 1});
  Actor({"open", "sender", "send", "close"}).kill();
  Actor rival({"open", "receiver", "take"});
  CHECK(has_nothing(in));
  rival.kill();
  const Message again = in.receive().value();
  CHECK((number_of(again) == 0 && again.redeliveries() == 1));
  CHECK(in.receive().status() == Status::end_of_stream);
}

TEST_CASE("a rival that comes back only by a Poller lets the stream end") {
  Fixture test;
  Receiver owner = test.receiver({.redeliver = 1});
  Actor({"open", "sender", "send", "close"}).kill();
  Receiver rival = test.receiver();
  CHECK(receive_numbers(rival, 1) == numbers(0, 1));
  CHECK(has_nothing(owner));
  Poller poller;
  poller.add(rival, 1);
  poller.add(owner, 2);
  std::array<std::uint64_t, 2> tags{};
  REQUIRE(poller.try_wait(tags, patience));
  CHECK(owner.try_receive(patience).status() == Status::end_of_stream);
}

TEST_CASE("receivers go on balancing after the daemon has restarted") {
  Daemon daemon({.restarts = true});
  Session session = Session::open("s");
  const Receiver busy = session.receiver("c");
  Receiver in = session.receiver("c");
  daemon.restart(SIGKILL);
  Sender out = session.sender("c");
  send_numbers(out, 0, 6);
  out.close();
  Status end{};
  CHECK(sorted(receive_to_end(in, end)) == numbers(0, 6));
  CHECK(end == Status::end_of_stream);
}
