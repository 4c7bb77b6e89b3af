// Whatever a peer does while the daemon cleans up after a death, the outcome does not depend on the turn in
// which it does that. cleanup.hpp has the channels and the numbers of the messages.
#include "cleanup.hpp"
#include "checks.hpp"

using namespace stepping;

namespace {

/// The stage held 11, 12 and 21, which are lost, and 2 and 3, which come again.
const std::string undisturbed = "delivered 2 3 4 13 22 32, lost 3, redelivered 2";
/// What was queued for a receiver of a broadcast goes with it.
const std::string without_result = "delivered 2 3 4 13 22, lost 3, redelivered 2";

void close_receiver(Hands& hands) { hands.in.reset(); }
void consumer_closes(Peers& peers) { peers.consumer.run(close_receiver); }
void consumer_dies(Peers& peers) { peers.consumer.kill(); }

}  // namespace

TEST_CASE("a producer may close or die in any turn of a cleanup") {
  SKIP_UNLESS_TRACEABLE();
  const auto closes = [](Peers& peers) { peers.producer.run([](Hands& hands) { hands.out.close(); }); };
  const auto dies = [](Peers& peers) { peers.producer.kill(); };
  CHECK(sweep_cleanup(Way::queue, closes) == Outcomes{undisturbed});
  CHECK(sweep_cleanup(Way::queue, dies) == Outcomes{undisturbed});
}

TEST_CASE("the worker that inherits may close or die in any turn of a cleanup") {
  SKIP_UNLESS_TRACEABLE();
  const auto closes = [](Peers& peers) { peers.worker.run(close_receiver); };
  const auto dies = [](Peers& peers) { peers.worker.kill(); };
  CHECK(sweep_cleanup(Way::queue, closes) == Outcomes{undisturbed});
  CHECK(sweep_cleanup(Way::queue, dies) == Outcomes{"delivered 1 2 3 4 13 22 32, lost 3, redelivered 3"});
}

TEST_CASE("the other holder of a shared buffer may release it and close or die in any turn of a cleanup") {
  SKIP_UNLESS_TRACEABLE();
  const auto closes = [](Peers& peers) {
    peers.subscriber.run([](Hands& hands) {
      hands.kept.clear();
      hands.in.reset();
    });
  };
  const auto dies = [](Peers& peers) { peers.subscriber.kill(); };
  CHECK(sweep_cleanup(Way::queue, closes) == Outcomes{"delivered 2 3 4 13 32, lost 3, redelivered 2"});
  CHECK(sweep_cleanup(Way::queue, dies) == Outcomes{"delivered 2 3 4 13 32, lost 4, redelivered 2"});
}

TEST_CASE("the receiver of a killed forwarder may close in any turn of the cleanup") {
  SKIP_UNLESS_TRACEABLE();
  CHECK(sweep_cleanup(Way::queue, consumer_closes) == Outcomes{undisturbed});
  CHECK(sweep_cleanup(Way::broadcast, consumer_closes) == Outcomes{without_result});
}

TEST_CASE("the receiver of a killed forwarder may die in any turn of the cleanup") {
  SKIP_UNLESS_TRACEABLE();
  CHECK(sweep_cleanup(Way::queue, consumer_dies) ==
        Outcomes{"delivered 2 3 4 13 22 32, lost 4, redelivered 2"});
  CHECK(sweep_cleanup(Way::broadcast, consumer_dies) ==
        Outcomes{"delivered 2 3 4 13 22, lost 4, redelivered 2"});
  CHECK(sweep_cleanup(Way::lossy, consumer_dies) == Outcomes{without_result});
}

TEST_CASE("a peer may open a channel in any turn of a cleanup") {
  SKIP_UNLESS_TRACEABLE();
  const auto worker_opens = [](Peers& peers) {
    peers.newcomer.start([](Hands& hands) { hands.in = hands.session.receiver("jobs"); });
  };
  const auto producer_opens = [](Peers& peers) {
    peers.newcomer.start([](Hands& hands) { hands.out = hands.session.sender("jobs"); });
  };
  const auto consumer_opens = [](Peers& peers) {
    peers.newcomer.start([](Hands& hands) { hands.in = hands.session.receiver("results"); });
  };
  CHECK(sweep_cleanup(Way::queue, worker_opens) == Outcomes{undisturbed});
  CHECK(sweep_cleanup(Way::queue, producer_opens) == Outcomes{undisturbed});
  for (const Way results : {Way::queue, Way::lossy})
    CHECK(sweep_cleanup(results, consumer_opens) == Outcomes{undisturbed});
}

// The forwarder has written its handle and no stamp, so the buffer is not among those that the receiver
// leaves.
TEST_CASE("a killed forwarder's buffer keeps one owner when its lossy receiver closes") {
  SKIP_UNLESS_TRACEABLE();
  CHECK(sweep_cleanup(Way::lossy, consumer_closes) == Outcomes{without_result});
}
