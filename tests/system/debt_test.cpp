// A received message is its receiver's debt in whatever shape it lives on. tests/stepping kills inside the
// calls.
#include <thread>

#include "support/fixture.hpp"

using namespace testing;

namespace {

void send_frame(Sender& out, std::uint64_t number) {
  std::array parts{numbered(out.allocate(64), number), numbered(out.allocate(200), number),
                   numbered(out.allocate(64), number)};
  out.send(Message::join(parts));
}

struct Work {
  Words steps;  // of an actor that has taken the message
  bool owes;    // afterwards
  bool is_frame = false;
};

std::vector<Work> all_work() {
  return {
      {{"share", "drop"}, true},
      {{"slice", "drop"}, true},
      {{"slice", "slice", "drop", "pass_first"}, true},
      {{"share", "drop", "allocate", "join"}, true},
      {{"allocate", "join", "share", "drop"}, true},
      {{"allocate", "join", "share", "split", "join", "share", "drop"}, true},
      {{"allocate", "join", "split"}, true},
      {{"split"}, true, true},
      {{"split", "pass_first", "drop"}, true, true},
      {{"split", "join"}, true, true},
      {{"split", "slice", "drop count=3"}, true, true},
      {{"share", "slice", "release"}, false},
      {{"share", "pass_first"}, false},
      {{"share", "drop", "pass"}, false},
      {{"allocate", "join", "share", "pass_first"}, false},
      {{"allocate", "join", "share", "release"}, false},
      {{"split", "pass"}, false, true},
      {{"split", "join", "pass"}, false, true},
      {{"acknowledge", "check"}, false},
      {{"acknowledge", "share", "drop"}, false},
      {{"slice", "acknowledge"}, false},
      {{"allocate", "join", "acknowledge"}, false},
      {{"share", "allocate", "join", "share", "acknowledge"}, false},
      {{"split", "acknowledge", "check"}, false, true},
  };
}

}  // namespace

TEST_CASE("a killed worker's message is counted or redelivered whole for as long as a piece of it is left") {
  const Daemon daemon;
  for (const std::size_t redeliver : {0U, 1U}) {
    for (const Work& work : all_work()) {
      INFO(Catch::Detail::stringify(work.steps) << ", redeliver " << redeliver);
      Session session = Session::open("s");
      Sender out = session.sender("c", {.link = Link::ring, .redeliver = redeliver});
      Receiver onward = session.receiver("d", {.link = Link::ring});
      work.is_frame ? send_frame(out, 7) : send_numbers(out, 7, 1, 200);
      Actor worker({"open", "receiver", "sender channel=d", "take"});
      for (const std::string& step : work.steps) worker.tell(step);
      worker.kill();

      CHECK(inspect().lost_messages == (work.owes && redeliver == 0 ? 1 : 0));
      Result<Message> again = session.receiver("c").try_receive(0s);
      CHECK(static_cast<bool>(again) == (work.owes && redeliver == 1));
      if (again) {
        CHECK(Numbers{number_of(*again), again->part_count(), again->redeliveries()} ==
              Numbers{7, work.is_frame ? 3U : 1U, 1});
        again->reset();
      }
      while (onward.try_receive(0s)) {
      }
      CHECK(accounts_are_zero());
    }
  }
}

TEST_CASE("the parts of a split frame are writable unless it may be redelivered") {
  Fixture test;
  Sender plain = test.sender();
  Sender guarded = test.sender({.redeliver = 1}, "d");
  send_frame(plain, 1);
  send_frame(guarded, 2);
  send_frame(guarded, 3);
  std::vector<Message> parts = test.receiver().receive().value().split();
  CHECK(std::ranges::all_of(parts, &Message::is_writable));
  parts.resize(1);
  CHECK(inspect().used_bytes == 64 + 2 * 328);

  Receiver in = test.receiver({}, "d");
  CHECK(std::ranges::none_of(in.receive().value().split(), &Message::is_writable));
  Message frame = in.receive().value();
  frame.acknowledge();
  CHECK(std::ranges::all_of(frame.split(), &Message::is_writable));
  CHECK(ERROR_OF(frame.acknowledge()).errc() == Errc::invalid_argument);
}

TEST_CASE("pieces of one message may end on several threads and through another Session object") {
  Fixture test;
  Session other = Session::open("s");
  Sender out = test.sender({.redeliver = GENERATE(0U, 1U)});
  Receiver in = test.receiver();
  Receiver other_in = other.receiver("d");
  Sender onward = other.sender("d");
  for (std::uint64_t number = 0; number < 100; ++number) {
    send_frame(out, number);
    std::vector<Message> parts = in.receive().value().split();
    std::jthread releaser([part = std::move(parts[0])]() mutable { part.share().acknowledge(); });
    std::array mixed{numbered(other.allocate(64), number), std::move(parts[1])};
    onward.send(Message::join(mixed));
    CHECK(number_of(other_in.receive().value().split().at(1)) == number);
  }
}

TEST_CASE("a message on its way into another session is owed until its copy is sent") {
  Fixture test;
  Session far = Session::open("far");
  Sender out = test.sender({.redeliver = 1});
  Receiver sink = far.receiver("c", {.link = Link::ring, .capacity = 1});
  send_frame(out, 5);
  Actor stage({"open", "receiver", "far_sender", "send", "take"});
  const std::string end = GENERATE("waits", "times out", "sends");
  if (end == "times out") CHECK_HAS(stage.ask("offer"), "timeout");
  if (end == "waits") {
    stage.start("pass");
    REQUIRE(comes_to_wait(WaitReason::room, "far"));
  }
  if (end == "sends") {
    CHECK(receive_numbers(sink, 1) == Numbers{0});
    stage.tell("pass");
  }
  stage.kill();
  CHECK(inspect().channels.at(0).redelivered_messages == (end == "sends" ? 0 : 1));
  Receiver next = test.receiver();
  CHECK((end == "sends" ? sink : next).try_receive(patience).value().part_count() == 3);
  CHECK(inspect().lost_messages == 0);
}

TEST_CASE(
    "a multipart send from another session keeps its time-out and its parts while the daemon is stopped") {
  Daemon daemon;
  Session near = Session::open("s");
  Session far = Session::open("far");
  Sender out = far.sender("c", {.link = Link::ring});
  Receiver in = far.receiver("c");
  send_numbers(out, 0, 1);
  CHECK(receive_numbers(in, 1) == Numbers{0});
  std::array parts{numbered(near.allocate(64), 1),
                   numbered(GENERATE(true, false) ? far.allocate(64) : near.allocate(64), 2)};
  Message message = Message::join(parts);

  daemon.process().stop();
  CHECK(out.try_send(message, 1ms) == Status::timeout);
  daemon.process().resume();
  CHECK(message.part_count() == 2);
  out.send(std::move(message));
  const std::vector<Message> got = in.receive().value().split();
  CHECK(Numbers{number_of(got.at(0)), number_of(got.at(1))} == Numbers{1, 2});
  CHECK(inspect().live_messages == 0);
}
