// A requester or its worker is killed throughout each call. Scene::audit explains the words of the outcomes.
#include "checks.hpp"

using namespace stepping;

TEST_CASE("a kill anywhere in a request frees the request and the reply") {
  SKIP_UNLESS_TRACEABLE();
  FOR_EACH_PATH();
  // The loss at the end is the reply, which the requester has then received.
  CHECK(sweep({.link = link,
               .out = Way::request,
               .prepare = holds_one_of_its_own,
               .act = acts::request,
               .sink_replies = true,
               .framing = framing}) == Outcomes{"nothing", "served 1", "served 1, lost 1"});
}

TEST_CASE("no worker gets a request whose sender was killed anywhere in giving it up") {
  SKIP_UNLESS_TRACEABLE();
  CHECK(sweep({.out = Way::request,
               .prepare = holds_one_of_its_own,
               .act = acts::request_and_give_up,
               .counts_unsent = true}) == Outcomes{"unsent 1", "nothing"});
}

TEST_CASE("a kill anywhere in receiving a request passes it on or tells the requester") {
  SKIP_UNLESS_TRACEABLE();
  FOR_EACH_PATH();
  const auto is_called = [](Scene& scene) { scene.call(); };
  CHECK(sweep({.link = link,
               .in = Way::request,
               .prepare = is_called,
               .act = acts::receive,
               .framing = framing}) == Outcomes{"requeued 1, reply 3", "no reply", "no reply, lost 1"});
}

TEST_CASE("a kill anywhere in a reply delivers it or tells the requester") {
  SKIP_UNLESS_TRACEABLE();
  const auto has_reply_ready = [](Scene& scene) {
    scene.call();
    scene.victim.run(acts::receive);
    scene.victim.run(acts::release);
    scene.give(2, 1);
  };
  CHECK(sweep({.in = Way::request, .prepare = has_reply_ready, .act = acts::reply, .counts_unsent = true}) ==
        Outcomes{"no reply, unsent 1", "reply 2"});
}

TEST_CASE("a request that is its own reply is owed until the requester has it") {
  SKIP_UNLESS_TRACEABLE();
  const auto holds_the_request = [](Scene& scene) {
    scene.call();
    scene.victim.run(acts::receive);
  };
  CHECK(sweep({.in = Way::request, .prepare = holds_the_request, .act = acts::reply_with_request}) ==
        Outcomes{"no reply, lost 1", "reply 1"});
}
