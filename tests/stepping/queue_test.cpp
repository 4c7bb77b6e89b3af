// A client of a queue is killed throughout each plain call. Scene::audit explains the words of the outcomes.
#include "audit.hpp"
#include "checks.hpp"

using namespace stepping;

TEST_CASE("a kill anywhere in allocate leaks nothing") {
  SKIP_UNLESS_TRACEABLE();
  CHECK(sweep({.out = Way::queue, .act = acts::allocate, .counts_unsent = true}) ==
        Outcomes{"nothing", "unsent 1"});
  CHECK(sweep({.out = Way::queue, .act = acts::allocate_both, .counts_unsent = true}) ==
        Outcomes{"nothing", "unsent 1", "unsent 2"});
}

TEST_CASE("a kill anywhere in send frees the message or delivers it") {
  SKIP_UNLESS_TRACEABLE();
  FOR_EACH_PATH();
  CHECK(sweep({.link = link,
               .out = Way::queue,
               .prepare = holds_one_of_its_own,
               .act = acts::send,
               .counts_unsent = true,
               .framing = framing}) == Outcomes{"unsent 1", "arrived 1"});
}

TEST_CASE("a kill anywhere in a send that wakes its receiver frees the message or delivers it") {
  SKIP_UNLESS_TRACEABLE();
  const auto sink_sleeps_in_poll = [](Scene& scene) {
    scene.give(1);
    static_cast<void>(scene.sinks[0].fd());
    take_all(scene.sinks[0]);
  };
  const Link link = GENERATE(Link::ring, Link::zeromq);
  CHECK(sweep({.link = link, .out = Way::queue, .prepare = sink_sleeps_in_poll, .act = acts::send}) ==
        Outcomes{"nothing", "arrived 1"});
}

TEST_CASE("a kill anywhere in a batch delivers the front of it") {
  SKIP_UNLESS_TRACEABLE();
  CHECK(sweep({.out = Way::queue, .prepare = holds_two_of_its_own, .act = acts::send_both}) ==
        Outcomes{"nothing", "arrived 1", "arrived 1 2"});
}

TEST_CASE("a kill anywhere in receive leaves the message queued or else lost or redelivered") {
  SKIP_UNLESS_TRACEABLE();
  FOR_EACH_PATH();
  const Way in = GENERATE(Way::queue, Way::redeliver);
  CHECK(
      sweep({.link = link, .in = in, .prepare = has_two_queued, .act = acts::receive, .framing = framing}) ==
      Outcomes{"requeued 1 2", "requeued 2, " + fate_on(in) + " 1"});
}

TEST_CASE("a kill anywhere in receiving a batch accounts for each message") {
  SKIP_UNLESS_TRACEABLE();
  CHECK(sweep({.in = Way::queue, .prepare = has_two_queued, .act = acts::receive_both}) ==
        Outcomes{"requeued 1 2", "requeued 2, lost 1", "lost 2"});
  CHECK(sweep({.in = Way::redeliver, .prepare = has_two_queued, .act = acts::receive_both}) ==
        Outcomes{"requeued 1 2", "requeued 2, redelivered 1", "redelivered 1 2"});
}

TEST_CASE("a kill anywhere in release frees the message once") {
  SKIP_UNLESS_TRACEABLE();
  CHECK(sweep({.prepare = holds_one_of_its_own, .act = acts::release, .counts_unsent = true}) ==
        Outcomes{"unsent 1", "nothing"});
  for (const Way in : {Way::queue, Way::redeliver}) {
    CHECK(sweep({.in = in, .prepare = has_received_one, .act = acts::release}) ==
          Outcomes{fate_on(in) + " 1", "nothing"});
  }
}

TEST_CASE("a kill anywhere in forwarding delivers the message or else loses or redelivers it") {
  SKIP_UNLESS_TRACEABLE();
  const Way in = GENERATE(Way::queue, Way::redeliver);
  CHECK(sweep({.in = in, .out = Way::queue, .prepare = has_received_one, .act = acts::send}) ==
        Outcomes{fate_on(in) + " 1", "arrived 1"});
}

TEST_CASE("a kill anywhere in the use of a region's block returns it to its creator once") {
  SKIP_UNLESS_TRACEABLE();
  const auto has_block_queued = [](Scene& scene) { scene.source.send(scene.make_block(1)); };
  const auto has_received_block = [](Scene& scene) {
    scene.source.send(scene.make_block(1));
    scene.victim.run(acts::receive);
  };
  const Way in = GENERATE(Way::queue, Way::redeliver);
  CHECK(sweep({.in = in, .prepare = has_block_queued, .act = acts::receive}) ==
        Outcomes{"requeued 1", fate_on(in) + " 1"});
  CHECK(sweep({.in = in, .prepare = has_received_block, .act = acts::release}) ==
        Outcomes{fate_on(in) + " 1", "nothing"});
}

TEST_CASE("a block that was sent outlives a creator that is killed anywhere in sending it") {
  SKIP_UNLESS_TRACEABLE();
  const auto has_region = [](Scene& scene) {
    scene.victim.run([](Hands& hands) {
      hands.region = hands.session.create_region(message_size, nullptr);
      testing::numbered(hands.region.message(0, message_size), 1).reset();
    });
  };
  CHECK(sweep({.out = Way::queue, .prepare = has_region, .act = acts::make_block_and_send}) ==
        Outcomes{"nothing", "arrived 1"});
}
