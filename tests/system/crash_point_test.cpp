// A process dies between every two writes of each protocol. The names come from the source, so a new point
// fails here until a scenario passes through it.
#include <csignal>

#include "support/catch.hpp"
#include "support/daemon.hpp"

using namespace testing;

namespace {

#ifdef SHMBROKER_CRASH_POINTS
constexpr bool has_crash_points = true;
#else
constexpr bool has_crash_points = false;
#endif

Words points_in(const Words& folders) {
  Words command{"grep", "-rhoP", R"(crash_point\("\K[^"]+)"};
  for (const std::string& folder : folders) command.push_back(SHMBROKER_SOURCE_DIR "/" + folder);
  Process grep(command);
  Words names;
  for (std::string name; !(name = grep.read_line()).empty();) names.push_back(name);
  return names;
}

Numbers receive_what_is_there(Receiver& in) {
  Numbers got;
  for (;;) {
    const Result<Message> message = in.try_receive(0s);
    if (message.status() == Status::timeout) return got;
    if (message) got.push_back(number_of(*message));
  }
}

/// A stage forwards from "c" to "d", and passes every client-side point. True if it died.
bool stage_dies(const std::string& point, Link link, std::size_t redeliver) {
  Session session = Session::open("s", {.size = 4 * mib});
  Sender out = session.sender("c", {.link = link, .redeliver = redeliver});
  Receiver in = session.receiver("d", {.link = link});
  Sender early = session.sender("c");
  send_numbers(early, 0, 4);
  early.close();
  send_numbers(out, 4, 4);

  Actor stage({}, {"SHMBROKER_CRASH_AT=" + point});
  stage.start(
      "open\nreceiver wait=block\nsender channel=d\nallocate count=3\nrelease\nforward "
      "count=8\ntime_out\nleave");
  stage.close_input();
  const bool died = stage.wait() == 128 + SIGKILL;
  const std::uint64_t lost = inspect().lost_messages;  // the look also waits for the cleanup

  Receiver heir = session.receiver("c");
  Numbers got = receive_what_is_there(in);
  for (const std::uint64_t number : receive_what_is_there(heir)) got.push_back(number);
  std::ranges::sort(got);
  CHECK(std::ranges::adjacent_find(got) == got.end());
  CHECK(got.size() + lost == 8);
  CHECK(lost <= (redeliver == 0 ? 1U : 0U));
  CHECK(inspect().client_count == 1);
  CHECK(accounts_are_zero());
  return died;
}

/// Creation, growth, revocation, handover, a death with redelivery, and enough changes to compact the state.
void work_the_daemon() {
  Session session = Session::open("s", {.size = mib});
  Sender out = session.sender("c", {.link = Link::ring, .redeliver = 1});
  send_numbers(out, 0, 10, kib);
  Actor({"open", "receiver", "take count=3", "allocate count=2"}).kill();
  Receiver in = session.receiver("c");
  out.close();
  Status end{};
  Numbers got = receive_to_end(in, end);
  std::ranges::sort(got);
  CHECK(got == numbers(0, 10));
  CHECK(end == Status::end_of_stream);
  CHECK(session.try_allocate(mib, patience));
  for (int change = 0; change < 120; ++change) session.sender("e", {.link = Link::ring}).close();
  const SessionInfo info = inspect();
  CHECK(info.client_count == 1);
  CHECK(info.channels.at(0).redelivered == 3);
  CHECK(info.channels.at(0).receivers == 1);
  CHECK(accounts_are_zero());
}

}  // namespace

TEST_CASE("a client may die at every crash point") {
  SKIP_UNLESS(has_crash_points, "this build has no crash points");
  const Daemon daemon;
  const Words points = points_in({"client", "proto"});
  REQUIRE(points.size() > 15);
  for (const std::string& point : points) {
    for (const Link link : {Link::ring, Link::zeromq}) {
      INFO(point + " on " + name_of(link));
      const bool reachable = link == Link::zeromq || !point.starts_with("wire.");
      CHECK(stage_dies(point, link, 0) == reachable);
      CHECK(stage_dies(point, link, 1) == reachable);
      for (const char* passage : {":2", ":3", ":5"}) stage_dies(point + passage, link, 1);
    }
  }
}

TEST_CASE("the daemon may die at every crash point") {
  SKIP_UNLESS(has_crash_points, "this build has no crash points");
  Words points = points_in({"daemon"});
  REQUIRE(points.size() > 10);
  points.insert(points.end(),
                {"send.numbered", "send.marked", "send.written", "send.published", "receive.acknowledged"});
  for (const std::string& point : points) {
    const int passages = point.starts_with("state.committed") || point.starts_with("request.") ? 24 : 3;
    for (int passage = 1; passage <= passages; ++passage) {
      INFO(point + ":" + std::to_string(passage));
      Daemon daemon(
          {.restarts = true, .environment = {"SHMBROKER_CRASH_AT=" + point + ":" + std::to_string(passage)}});
      work_the_daemon();
      if (passage == 1) CHECK_HAS(daemon.process().errors(), "keeper: restarting");
      CHECK(Node::connect().sessions().empty());
    }
  }
}

TEST_CASE("a stream goes on through restarts and a client that died in the gap is cleaned up") {
  Daemon daemon({.restarts = true});
  Session session = Session::open("s", {.size = 64 * mib});
  Receiver in = session.receiver("c", {.link = GENERATE(Link::ring, Link::zeromq), .capacity = 64});
  Actor producer({"open", "sender"});
  producer.start("send count=4000\nclose");
  for (std::uint64_t round = 0; round < 4; ++round) {
    Actor victim({"open", "allocate count=3 size=1MiB"});
    ::kill(daemon.pid(), SIGSTOP);
    victim.kill();
    if (round % 2 == 1) ::kill(daemon.pid(), SIGCONT);
    daemon.restart(round % 2 == 0 ? SIGKILL : SIGTERM);
    CHECK(receive_numbers(in, 1000) == numbers(round * 1000, 1000));
  }
  CHECK(in.try_receive(patience).status() == Status::end_of_stream);
  CHECK_NOTHROW(session.sender("d"));
  CHECK(accounts_are_zero());
}
