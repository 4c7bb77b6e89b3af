#include <list>
#include <nlohmann/json.hpp>

#include "story.hpp"

using namespace testing;

namespace {

using Clock = std::chrono::steady_clock;

nlohmann::json shown_channel() {
  return nlohmann::json::parse(run(shmctl({"show", "s", "--json"})).output)["channels"][0];
}

}  // namespace

TEST_CASE("a channel shows its latency, the age of its backlog, and a stall") {
  const Daemon daemon;
  Session session = Session::open("s");
  Receiver in = session.receiver("c");
  Sender out = session.sender("c");
  CHECK(shown_channel()["latency_us"].is_null());
  CHECK((shown_channel()["oldest_queued_seconds"] == 0 && shown_channel()["stalled"] == false));

  const Clock::time_point before = Clock::now();
  send_numbers(out, 0, 2);
  REQUIRE(eventually([] { return channel_info().is_stalled; }));
  const ChannelInfo stalled = channel_info();
  CHECK((stalled.oldest_queued >= 2s && stalled.oldest_queued <= Clock::now() - before));
  CHECK(shown_channel()["stalled"] == true);
  CHECK_HAS(run(shmctl({"show", "s"})).output, "\"c\" has stalled");
  CHECK_HAS(run(shmctl({"metrics"})).output, R"(shmbroker_channel_stalled{channel="c",session="s",uid=")" +
                                                 std::to_string(::geteuid()) + "\"} 1");

  CHECK(story(in, 2) == "0 1");
  const auto longest = Clock::now() - before;
  const ChannelInfo moved = channel_info();
  CHECK((!moved.is_stalled && moved.oldest_queued == 0s));
  const Latency latency = moved.latency.value_or(Latency{});
  CHECK((latency.p50 >= 0.8 * stalled.oldest_queued && latency.p50 <= latency.p99 &&
         latency.p99 <= 1.25 * longest));
  CHECK(shown_channel()["latency_us"]["p99"] >= 1.6e6);
  CHECK_HAS(run(shmctl({"metrics"})).output, "shmbroker_channel_latency_p99_seconds{");

  // The many quick ones outweigh those two, although only some of them are timed.
  for (std::uint64_t number = 0; number < 20000; ++number) {
    send_numbers(out, number, 1);
    static_cast<void>(in.receive());
  }
  CHECK(channel_info().latency.value_or(latency).p99 < latency.p50);
}

TEST_CASE("top names the stopped stage of a chain of five, although no queue is full") {
  const Daemon daemon;
  const int slow = GENERATE(1, 3);
  std::list<Actor> stages;
  for (int stage = 0; stage < 5; ++stage) {
    const std::string name = std::to_string(stage);
    Actor& actor = stages.emplace_back(Words{"open name=stage" + name, "receiver channel=c" + name,
                                             "sender channel=c" + std::to_string(stage + 1)});
    actor.start("forward count=1000");
    if (stage == slow) actor.stop();
  }
  Actor sink({"open name=sink", "receiver channel=c5"});
  const Actor source({"open name=source", "sender channel=c0", "send count=10"});
  REQUIRE(eventually([&] { return channel_info("c" + std::to_string(slow)).is_stalled; }));
  CHECK_HAS(run(shmctl({"top", "--interval", "0.01"})).output,
            "bottleneck: \"stage" + std::to_string(slow) + "\" (pid");
}

TEST_CASE("top names the sender that a mark waits for") {
  const Daemon daemon;
  Actor in({"open name=writer", "receiver marks=1"});
  const Actor late({"open name=late", "sender"});
  const Actor early({"open name=early", "sender", "mark number=7", "send"});
  in.start("take");
  REQUIRE(eventually([] { return channel_info().is_stalled; }));
  CHECK_HAS(run(shmctl({"top", "--interval", "0.01"})).output,
            "bottleneck: \"late\" (pid " + std::to_string(late.pid()) + "): \"c\" waits for its mark 7");
}

TEST_CASE("the sample alert rules are valid, and name metrics that exist") {
  const Daemon daemon;
  const Actor client({"open", "sender", "receiver", "send", "take"});
  const std::string rules = SHMBROKER_SOURCE_DIR "/examples/alerts.yml";
  const std::string metrics = run(shmctl({"metrics"})).output;
  std::istringstream names(run({"grep", "-o", "shmbroker_[a-z0-9_]*", rules}).output);
  for (std::string name; names >> name;) CHECK_HAS(metrics, "# TYPE " + name + " ");
  SKIP_UNLESS(run({"sh", "-c", "command -v promtool"}).status == 0, "promtool is not installed");
  CHECK(run({"promtool", "check", "rules", rules}).status == 0);
}

TEST_CASE("a tap that holds the senders back stalls its channel") {
  const Daemon daemon;
  Session session = Session::open("s");
  Receiver in = session.receiver("c");
  const Receiver tap = session.receiver("c", {.lossy = false, .tap = true});
  Sender out = session.sender("c");
  send_numbers(out, 0, 1);
  CHECK(next_word(in) == "0");
  CHECK(eventually([] { return channel_info().is_stalled; }));
}
