// A client is killed throughout share, join and split. Scene::audit explains the words of the outcomes.
#include "checks.hpp"

using namespace stepping;

namespace {

Message joined_pair(Scene& scene) {
  std::array parts{scene.make(1), scene.make_block(2)};
  return Message::join(parts);
}

void has_received_a_pair(Scene& scene) {
  scene.source.send(joined_pair(scene));
  scene.victim.run(acts::receive);
}

void has_received_a_share(Scene& scene) {
  scene.kept.push_back(scene.make(1));
  scene.source.send(scene.kept.back().share());
  scene.victim.run(acts::receive);
}

constexpr Scenario joins_under_redeliver{
    .in = Way::redeliver, .out = Way::queue, .prepare = has_received_two, .act = acts::join_and_send};

}  // namespace

TEST_CASE("a kill anywhere in sharing leaves the buffer to the share that was sent") {
  SKIP_UNLESS_TRACEABLE();
  CHECK(sweep({.out = Way::queue, .prepare = holds_one_of_its_own, .act = acts::share_and_send}) ==
        Outcomes{"nothing", "arrived 1"});
}

// The victim keeps the received message itself, so that is lost or redelivered whatever happens to the share.
TEST_CASE("a kill anywhere in sharing a received message accounts for it once") {
  SKIP_UNLESS_TRACEABLE();
  const Way in = GENERATE(Way::queue, Way::redeliver);
  const std::string held = fate_on(in) + " 1";
  CHECK(sweep({.in = in, .out = Way::queue, .prepare = has_received_one, .act = acts::share_and_send}) ==
        Outcomes{held, "arrived 1, " + held});
}

TEST_CASE("a kill anywhere in slicing or releasing a share leaves the buffer to its other holder") {
  SKIP_UNLESS_TRACEABLE();
  CHECK(sweep({.in = Way::queue,
               .out = Way::queue,
               .prepare = has_received_a_share,
               .act = acts::slice_and_send}) == Outcomes{"lost 1", "arrived 1, lost 1"});
  CHECK(sweep({.in = Way::redeliver, .prepare = has_received_a_share, .act = acts::release}) ==
        Outcomes{"redelivered 1", "nothing"});
}

TEST_CASE("a kill anywhere in joining delivers all the parts or none") {
  SKIP_UNLESS_TRACEABLE();
  CHECK(sweep({.out = Way::queue, .prepare = holds_two_of_its_own, .act = acts::join_and_send}) ==
        Outcomes{"nothing", "arrived 1+2"});
}

TEST_CASE("a kill anywhere in joining received messages accounts for each until the whole is sent") {
  SKIP_UNLESS_TRACEABLE();
  CHECK(
      sweep({.in = Way::queue, .out = Way::queue, .prepare = has_received_two, .act = acts::join_and_send}) ==
      Outcomes{"lost 2", "arrived 1+2"});
  CHECK(sweep(joins_under_redeliver) == Outcomes{"redelivered 1 2", "arrived 1+2"});
}

TEST_CASE("a kill anywhere in receiving or releasing a multipart message keeps its parts together") {
  SKIP_UNLESS_TRACEABLE();
  const auto has_a_pair_queued = [](Scene& scene) { scene.source.send(joined_pair(scene)); };
  CHECK(sweep({.in = Way::redeliver, .prepare = has_a_pair_queued, .act = acts::receive}) ==
        Outcomes{"requeued 1+2", "redelivered 1+2"});
  CHECK(sweep({.in = Way::redeliver, .prepare = has_received_a_pair, .act = acts::release}) ==
        Outcomes{"redelivered 1+2", "nothing"});
}

TEST_CASE("a kill anywhere in splitting frees the parts that were not sent") {
  SKIP_UNLESS_TRACEABLE();
  const auto holds_a_pair = [](Scene& scene) {
    holds_two_of_its_own(scene);
    scene.victim.run([](Hands& hands) { hands.held[0] = Message::join(hands.held); });
  };
  CHECK(sweep({.out = Way::queue, .prepare = holds_a_pair, .act = acts::split_and_send}) ==
        Outcomes{"nothing", "arrived 1", "arrived 1 2"});
}

TEST_CASE("a kill anywhere in splitting a shared message leaves it whole for its other holder") {
  SKIP_UNLESS_TRACEABLE();
  // The victim splits a share of what it received, and keeps the received message.
  const auto holds_a_shared_pair = [](Scene& scene) {
    scene.kept.push_back(joined_pair(scene));
    scene.source.send(scene.kept.back().share());
    scene.victim.run([](Hands& hands) {
      hands.kept.push_back(hands.in->receive().value());
      hands.held[0] = hands.kept.back().share();
    });
  };
  CHECK(sweep({.in = Way::queue,
               .out = Way::queue,
               .prepare = holds_a_shared_pair,
               .act = acts::split_and_send}) ==
        Outcomes{"lost 1", "arrived 1, lost 1", "arrived 1 2, lost 1"});
}

TEST_CASE("a received message that was split is owed until its last part is sent") {
  SKIP_UNLESS_TRACEABLE();
  const Way in = GENERATE(Way::queue, Way::redeliver);
  const std::string held = in == Way::queue ? "lost 1" : "redelivered 1+2";
  CHECK(sweep({.in = in, .out = Way::queue, .prepare = has_received_a_pair, .act = acts::split_and_send}) ==
        Outcomes{held, "arrived 1, " + held, "arrived 1 2"});
}

TEST_CASE("a received message that lives on as a share is owed until that is released or acknowledged") {
  SKIP_UNLESS_TRACEABLE();
  const Way in = GENERATE(Way::queue, Way::redeliver);
  const std::string held = fate_on(in) + " 1";
  const auto holds_a_share = [](Scene& scene) {
    has_received_one(scene);
    scene.victim.run(acts::swap_for_share);
  };
  CHECK(sweep({.in = in, .prepare = has_received_one, .act = acts::swap_for_share}) == Outcomes{held});
  for (const auto act : {acts::release, acts::acknowledge})
    CHECK(sweep({.in = in, .prepare = holds_a_share, .act = act}) == Outcomes{held, "nothing"});
}

TEST_CASE("sending a received message on ends the debt although a share of it is kept") {
  SKIP_UNLESS_TRACEABLE();
  const auto keeps_a_share = [](Scene& scene) {
    has_received_one(scene);
    scene.victim.run([](Hands& hands) { hands.held[1] = hands.held[0].share(); });
  };
  CHECK(sweep({.in = Way::redeliver, .out = Way::queue, .prepare = keeps_a_share, .act = acts::send}) ==
        Outcomes{"redelivered 1", "arrived 1"});
}

TEST_CASE("received parts of a joined message are owed while it is shared, split or broadcast") {
  SKIP_UNLESS_TRACEABLE();
  const Way in = GENERATE(Way::queue, Way::redeliver);
  const std::string held = in == Way::queue ? "lost 2" : "redelivered 1 2";
  const auto has_joined_two = [](Scene& scene) {
    has_received_two(scene);
    scene.victim.run([](Hands& hands) { hands.held[0] = Message::join(hands.held); });
  };
  CHECK(sweep({.in = in, .prepare = has_joined_two, .act = acts::swap_for_share}) == Outcomes{held});
  CHECK(sweep({.in = in, .out = Way::queue, .prepare = has_joined_two, .act = acts::split_and_send}) ==
        Outcomes{held, in == Way::queue ? "arrived 1, lost 1" : "arrived 1, redelivered 2", "arrived 1 2"});
  CHECK(sweep({.in = in, .out = Way::broadcast, .sinks = 2, .prepare = has_joined_two, .act = acts::send}) ==
        Outcomes{held, "arrived 1+2, " + held, "arrived 1+2, also 1+2"});
}
