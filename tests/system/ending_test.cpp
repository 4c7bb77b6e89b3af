// When a stream ends, and in what order messages come back before that.
#include <future>

#include "support/fixture.hpp"

using namespace testing;

TEST_CASE("a worker that holds nothing sees the end only when no message can come back to it") {
  Fixture test;
  Sender out = test.sender({.redeliver = 1});
  Actor pool({"open", "receiver"});
  send_numbers(out, 0, 8);
  pool.tell("take count=8");
  Receiver in = test.receiver();
  out.close();
  pool.tell("collect");  // it is the only holder, so its own stream ends
  const std::string fate = GENERATE("kill", "release", "acknowledge");
  if (fate == "acknowledge" || GENERATE(true, false)) pool.tell("join");
  CHECK(in.try_receive(50ms).status() == Status::timeout);

  fate == "kill" ? static_cast<void>(pool.kill()) : pool.tell(fate);
  Status end{};
  CHECK(receive_to_end(in, end) == (fate == "kill" ? numbers(0, 8) : Numbers()));
  CHECK(end == Status::end_of_stream);
  pool.kill();
}

TEST_CASE("collectors that hold everything all see the end while they hold it") {
  Fixture test;
  Sender out = test.sender({.redeliver = 1});
  Actor first({"open", "receiver"});
  Actor second({"open", "receiver"});
  send_numbers(out, 0, 10);
  for (Actor* collector : {&first, &second}) collector->tell("take");
  out.close();
  first.start("collect");
  second.tell("collect");
  CHECK(first.read_line() == "ok");
  CHECK(inspect().live_messages == 10);
  first.tell("leave");
  second.tell("leave");
}

TEST_CASE("workers that are busy for seconds do not see the end before the other's messages are safe") {
  const Daemon daemon;
  Session session = Session::open("s");
  Sender out = session.sender("c", {.redeliver = 1});
  Receiver in = session.receiver("c");
  Actor other({"open", "receiver"});
  send_numbers(out, 0, 2);
  out.close();
  const Message job = in.receive().value();
  other.tell("take");
  other.start("collect");
  CHECK(in.try_receive(2500ms).status() == Status::timeout);
  other.kill();
  Status end{};
  CHECK(receive_to_end(in, end) == Numbers{1 - number_of(job)});
}

TEST_CASE("the replacement of a worker that dies after the end gets its messages and an end") {
  Fixture test;
  Sender out = test.sender({.redeliver = 1});
  send_numbers(out, 0, 3);
  out.close();
  Actor worker({"open", "receiver", "collect"});
  if (GENERATE(true, false)) worker.tell("close");
  worker.kill();
  Receiver in = test.receiver();
  Status end{};
  CHECK(receive_to_end(in, end) == numbers(0, 3));
  CHECK(end == Status::end_of_stream);
}

TEST_CASE("a sole replacement gets what its predecessors held first, and all in order") {
  Fixture test;
  Sender out = test.sender({.capacity = 32768, .redeliver = 2});
  const std::uint64_t held = GENERATE(50U, 17000U);  // the daemon redelivers 16,384 in one turn
  const std::string take = "take count=" + std::to_string(held / 2);
  Actor first({"open", "receiver"});
  Actor second({"open", "receiver"});
  send_numbers(out, 0, held + 100);
  for (Actor* worker : {&first, &second}) worker->tell(take);
  for (Actor* worker : {&first, &second}) worker->kill();
  Actor({"open", "receiver", "take count=" + std::to_string(held - 10)}).kill();
  out.close();
  Receiver in = test.receiver();
  Status end{};
  CHECK(receive_to_end(in, end) == numbers(0, held + 100));
}

TEST_CASE("an open that is interrupted leaves nothing behind") {
  Daemon daemon;
  Session session = Session::open("s");
  Session hasty = Session::open("s");
  Receiver in = session.receiver("c", {.link = Link::ring});
  const std::vector<std::function<void()>> opens{
      [&] { static_cast<void>(hasty.sender("c")); }, [&] { static_cast<void>(hasty.receiver("c")); },
      [&] { static_cast<void>(hasty.create_region(kib, nullptr, {.name = "card"})); }};
  for (const auto& open : opens) {
    daemon.process().stop();
    const std::uint64_t before = hasty.counter(Counter::daemon_requests);
    auto failure = std::async(std::launch::async, [&] { return error_of(open).errc(); });
    REQUIRE(eventually([&] { return hasty.counter(Counter::daemon_requests) != before; }));
    hasty.interrupt();
    CHECK(failure.get() == Errc::interrupted);
    hasty.resume();
    daemon.process().resume();
    const SessionInfo info = inspect();
    CHECK(Numbers{info.endpoints.size(), info.regions.size()} == Numbers{1, 0});
    CHECK(in.try_receive(0s).status() == Status::timeout);
  }
  Sender out = hasty.sender("c");
  send_numbers(out, 0, 10);
  CHECK(out.finish(0s) == Status::ok);
  Status end{};
  CHECK(receive_to_end(in, end) == numbers(0, 10));
  CHECK(end == Status::end_of_stream);
}

TEST_CASE("a sender that fails to open its second sub-channel ends no stream on its first") {
  const Daemon daemon;
  const std::string first = "address=tcp://127.0.0.1:5001";
  Session session = Session::open(
      "s", {.channel_config =
                Words{"name=in,type=pull,method=bind," + first,
                      "name=other,type=sub,method=bind,address=tcp://127.0.0.1:5002",
                      "name=out,type=push,method=connect," + first + ",address=tcp://127.0.0.1:5002"}});
  Receiver in = session.receiver("in");
  const Receiver other = session.receiver("other");
  CHECK(ERROR_OF(session.sender("out")).errc() == Errc::conflict);
  CHECK(inspect().endpoints.size() == 2);
  CHECK(in.try_receive(0s).status() == Status::timeout);
}

TEST_CASE("finish counts what was queued in a session that has ended") {
  const Daemon daemon;
  Sender out = Session::open("s").sender("c");
  send_numbers(out, 0, 3);
  Node::connect().purge("s", {.force = true});
  CHECK(out.finish(patience) == Status::peer_lost);
  CHECK(out.undelivered() == 3);
  CHECK_HAS(out.explain_loss(), "purged");
  CHECK_HAS(daemon.log_line("nobody has received"), "3 lost");
}
