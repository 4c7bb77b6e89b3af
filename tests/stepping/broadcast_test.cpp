// A client of a broadcast is killed throughout each call. Scene::audit explains the words of the outcomes.
#include "audit.hpp"
#include "checks.hpp"

using namespace stepping;

TEST_CASE("a kill anywhere in a broadcast reaches each receiver once at most") {
  SKIP_UNLESS_TRACEABLE();
  FOR_EACH_PATH();
  CHECK(sweep({.link = link,
               .out = Way::broadcast,
               .sinks = 2,
               .prepare = holds_one_of_its_own,
               .act = acts::send,
               .framing = framing}) == Outcomes{"nothing", "arrived 1", "arrived 1, also 1"});
}

// Until the last receiver has the message, the forwarder still holds it. So a kill in between both delivers
// it to the first receiver and counts it as lost, or redelivers it.
TEST_CASE("a kill anywhere in forwarding to a broadcast accounts for the message until all have it") {
  SKIP_UNLESS_TRACEABLE();
  const Way in = GENERATE(Way::queue, Way::redeliver);
  const std::string held = fate_on(in) + " 1";
  CHECK(
      sweep({.in = in, .out = Way::broadcast, .sinks = 2, .prepare = has_received_one, .act = acts::send}) ==
      Outcomes{held, "arrived 1, " + held, "arrived 1, also 1"});
}

TEST_CASE(
    "a kill anywhere in overwriting a lossy receiver's backlog leaves the old message or the new or none") {
  SKIP_UNLESS_TRACEABLE();
  const auto backlog_is_full = [](Scene& scene) {
    scene.give(1);
    scene.victim.run(acts::send);
    scene.give(2);
  };
  CHECK(sweep({.out = Way::lossy, .prepare = backlog_is_full, .act = acts::send}) ==
        Outcomes{"arrived 1", "nothing", "arrived 2"});
  CHECK(sweep({.out = Way::lossy, .sinks = 2, .prepare = backlog_is_full, .act = acts::send}) ==
        Outcomes{"arrived 1, also 1", "also 1", "arrived 2, also 1", "arrived 2", "arrived 2, also 2"});
}

TEST_CASE("a kill anywhere in receiving a broadcast leaves the other subscriber its message") {
  SKIP_UNLESS_TRACEABLE();
  FOR_EACH_PATH();
  CHECK(sweep({.link = link,
               .in = Way::broadcast,
               .prepare = has_one_queued,
               .act = acts::receive,
               .framing = framing}) == Outcomes{"heard 1", "heard 1, lost 1"});
}

TEST_CASE("a kill anywhere in releasing a broadcast frees the buffer with its last reference") {
  SKIP_UNLESS_TRACEABLE();
  const auto holds_last_reference = [](Scene& scene) {
    has_received_one(scene);
    take_all(scene.subscriber);
  };
  CHECK(sweep({.in = Way::broadcast, .prepare = has_received_one, .act = acts::release}) ==
        Outcomes{"heard 1, lost 1", "heard 1"});
  CHECK(sweep({.in = Way::broadcast, .prepare = holds_last_reference, .act = acts::release}) ==
        Outcomes{"lost 1", "nothing"});
}

// The daemon frees what a lossy receiver held as it does an unsent message.
TEST_CASE("a kill anywhere in a lossy receiver loses nothing") {
  SKIP_UNLESS_TRACEABLE();
  CHECK(sweep({.in = Way::lossy, .prepare = has_two_queued, .act = acts::receive, .counts_unsent = true}) ==
        Outcomes{"nothing", "unsent 1"});
  CHECK(sweep({.in = Way::lossy, .prepare = has_received_one, .act = acts::release, .counts_unsent = true}) ==
        Outcomes{"unsent 1", "nothing"});
}

TEST_CASE("a receiver that is overtaken while it opens finds no gap behind an earlier sender's messages") {
  SKIP_UNLESS_TRACEABLE();
  const testing::Daemon daemon;
  Puppet late;
  Session session = Session::open("s");
  const ChannelOptions retaining{.pattern = Pattern::broadcast, .retain = 3};
  Sender earlier = session.sender("c", retaining);
  testing::send_numbers(earlier, 0, 3);
  earlier.close();
  Sender out = session.sender("c", retaining);
  testing::send_numbers(out, 3, 1);

  late.run([](Hands& hands) { hands.session = Session::open("s"); });
  late.begin([](Hands& hands) { hands.in = hands.session.receiver("c"); });
  while (late.step() != Step::system_call || testing::inspect().channels.at(0).receivers == 0) {
  }
  testing::send_numbers(out, 4, 3);
  late.resume();
  late.finish();
  const auto next = [](Hands& hands) { hands.answer = testing::number_of(hands.in->receive().value()); };
  CHECK(testing::Numbers{late.run(next), late.run(next), late.run(next)} == testing::numbers(4, 3));
}
