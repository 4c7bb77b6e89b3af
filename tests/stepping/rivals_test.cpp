// A receiver that balances is killed or paused throughout taking a message that another may take too.
#include "audit.hpp"
#include "checks.hpp"

using namespace stepping;

namespace {

void receive_at_once(Hands& hands) {
  Result<Message> message = hands.in->try_receive(std::chrono::seconds(0));
  if (message) hands.held[0] = std::move(*message);
}

std::uint64_t number_held_by(Puppet& puppet) {
  return puppet.run([](Hands& hands) {
    hands.answer = hands.held[0] ? testing::number_of(hands.held[0]) : 0;
    hands.held = {};
  });
}

}  // namespace

TEST_CASE("a kill anywhere in taking from a rival leaves the message queued or else lost or redelivered") {
  SKIP_UNLESS_TRACEABLE();
  const auto rival_has_one = [](Scene& scene) {
    for (int each = 0; each < 2; ++each) scene.feed(1);
    scene.victim.run([](Hands& hands) { static_cast<void>(hands.in->receive()); });
  };
  const Way in = GENERATE(Way::queue, Way::redeliver);
  CHECK(sweep({.in = in, .prepare = rival_has_one, .act = receive_at_once, .has_rival = true}) ==
        Outcomes{"requeued 1", fate_on(in) + " 1"});
}

TEST_CASE(
    "a receiver that is paused anywhere in a claim lets its rival go round, and each message comes once") {
  using namespace testing;
  SKIP_UNLESS_TRACEABLE();
  const bool is_own_link = GENERATE(true, false);
  const bool link_ends = GENERATE(false, true);
  const Daemon daemon;
  Puppet paused;
  const SameCore same_core(paused.pid());
  Session session = Session::open("s");
  paused.run([](Hands& hands) { hands.session = Session::open("s"); });
  Receiver rival = session.receiver("c", {.link = Link::ring, .capacity = 1});
  paused.run([](Hands& hands) { hands.in = hands.session.receiver("c"); });

  std::array<int, 2> wins{};
  const std::size_t stride = is_long_run() ? 1 : 23;
  for (std::size_t steps = 0, left = 0; left == 0; steps += stride) {
    // The first of a sender's messages goes to its second link.
    Sender out = session.sender("c");
    if (!is_own_link) {
      send_numbers(out, 9, 1);
      REQUIRE(take_all(rival).size() == 1);
    }
    paused.run(receive_at_once);
    send_numbers(out, 1, 1);
    paused.begin(receive_at_once);
    for (left = steps; left > 0 && paused.step() != Step::finished;) --left;

    Numbers got;
    const auto take = [&] {
      for (const Message& message : take_all(rival)) got.push_back(number_of(message));
    };
    take();
    if (link_ends) {
      out.close();
      REQUIRE(inspect().channels.at(0).senders == 0);
      out = session.sender("c");
    }
    for (std::uint64_t number = 2; number < 7; ++number) {
      take();
      send_numbers(out, number, 1);
    }
    paused.resume();
    paused.finish();
    const std::uint64_t number = number_held_by(paused);
    ++wins.at(number == 1 ? 1 : 0);
    if (number != 0) got.push_back(number);
    take();
    std::ranges::sort(got);
    INFO(steps);
    REQUIRE(got == numbers(1, 6));
  }
  CHECK((wins[0] > 0 && wins[1] > 0));
  CHECK(accounts_are_zero());
}
