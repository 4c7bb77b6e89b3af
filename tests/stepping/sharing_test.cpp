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
  // Redelivered messages may come in any order. The next test is about that.
  Outcomes outcomes = sweep(joins_under_redeliver);
  std::ranges::replace(outcomes, std::string("redelivered 2 1"), std::string("redelivered 1 2"));
  outcomes.erase(std::unique(outcomes.begin(), outcomes.end()), outcomes.end());
  CHECK(outcomes == Outcomes{"redelivered 1 2", "arrived 1+2"});
}

// This fails because joining overwrites the field that the daemon sorts redelivered messages by.
TEST_CASE("the parts of an unsent join are redelivered in the order in which they were sent",
          "[!shouldfail]") {
  fails_as_known([] { return sweep(joins_under_redeliver); }, {"redelivered 1 2", "arrived 1+2"},
                 {"redelivered 1 2", "redelivered 2 1", "arrived 1+2"});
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

// The daemon forgets a received message that lives on only as its parts or as a share, so the next four
// fail: a kill then neither counts it as lost nor redelivers it.

TEST_CASE("a received message that was split is counted as lost until its parts are sent", "[!shouldfail]") {
  const Scenario scenario{
      .in = Way::queue, .out = Way::queue, .prepare = has_received_a_pair, .act = acts::split_and_send};
  fails_as_known([&] { return sweep(scenario); }, {"lost 1", "arrived 1, lost 1", "arrived 1 2"},
                 {"lost 1", "nothing", "arrived 1", "arrived 1 2"});
}

TEST_CASE("a received message that was split is redelivered until its parts are sent", "[!shouldfail]") {
  const Scenario scenario{
      .in = Way::redeliver, .out = Way::queue, .prepare = has_received_a_pair, .act = acts::split_and_send};
  fails_as_known([&] { return sweep(scenario); },
                 {"redelivered 1+2", "arrived 1, redelivered 1+2", "arrived 1 2"},
                 {"redelivered 1+2", "nothing", "arrived 1", "arrived 1 2"});
}

TEST_CASE("a received message that lives on as a share is counted as lost", "[!shouldfail]") {
  const Scenario scenario{.in = Way::queue, .prepare = has_received_one, .act = acts::swap_for_share};
  fails_as_known([&] { return sweep(scenario); }, {"lost 1"}, {"lost 1", "nothing"});
}

TEST_CASE("a received message that lives on as a share is redelivered", "[!shouldfail]") {
  const Scenario scenario{.in = Way::redeliver, .prepare = has_received_one, .act = acts::swap_for_share};
  fails_as_known([&] { return sweep(scenario); }, {"redelivered 1"}, {"redelivered 1", "nothing"});
}
