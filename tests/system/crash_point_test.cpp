// A process dies between every two writes of each protocol. The names come from the source, so a new point
// fails here until a scenario passes through it.
#include <csignal>
#include <set>

#include "support/fixture.hpp"

using namespace testing;

namespace {

/// How many passages of a point are tried: `all` in the long checks.
int passages_of(int all) {
  const bool is_long = std::getenv("SHMBROKER_TEST_LONG") != nullptr;  // NOLINT(concurrency-mt-unsafe)
  return is_long ? all : (all + 3) / 4;
}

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
  // With a rival, the stage gets its messages from that one's links.
  Receiver rival = point.starts_with("visit.") ? session.receiver("c") : Receiver();
  send_numbers(out, 4, 4);

  Actor stage({}, {"SHMBROKER_CRASH_AT=" + point});
  stage.start(
      "open\nreceiver wait=block\nsender channel=d\nallocate count=3\nrelease\nforward "
      "count=8\ntime_out\nleave");
  stage.close_input();
  const bool died = stage.wait() == 128 + SIGKILL;
  const std::uint64_t lost = inspect().lost_messages;  // the look also waits for the cleanup

  rival.close();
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

/// A stage shares, joins and splits what it receives with its own blocks, and broadcasts that.
bool fan_out_dies(const std::string& point, Link link, std::size_t redeliver) {
  Session session = Session::open("s", {.size = 4 * mib});
  Numbers hints;
  Region region = session.create_region(kib, [&](auto blocks) {
    for (const ReleasedBlock& block : blocks) hints.push_back(block.hint);
  });
  Sender out = session.sender("c", {.link = link, .redeliver = redeliver});
  Receiver in = session.receiver("b", {.pattern = Pattern::broadcast, .link = link});
  Receiver lossy = session.receiver("b", {.lossy = true, .backlog = 1});
  Message kept = numbered(region.message(0, 64, 0), 0);
  out.send(kept.share());
  for (std::uint64_t number = 1; number < 4; ++number)
    out.send(numbered(region.message(64 * number, 64, number), number));

  Actor stage({}, {"SHMBROKER_CRASH_AT=" + point});
  stage.start(
      "open\nreceiver\nsender channel=b\nregion size=1KiB\n"
      "take count=2\nshare\nblock\njoin\nsplit\njoin\nshare\nsplit\njoin\npass\n"
      "take\nallocate count=3\njoin\npass\ntake\nblock\nshare\nrelease\npoll\n"
      "receiver channel=b backlog=2\nframes parts=4\ntake\nleave");
  stage.close_input();
  const bool died = stage.wait() == 128 + SIGKILL;
  CHECK(inspect().client_count == 1);

  // Whatever was freed too early is overwritten here.
  for (std::vector<Message> all;
       Result<Message> slot = all.size() < 600 ? session.try_allocate(64, 0s) : Status::timeout;) {
    std::ranges::fill(slot->writable(), std::byte{0xff});
    all.push_back(std::move(*slot));
  }
  region.poll();
  CHECK(std::ranges::count(hints, 0) == 0);
  kept.reset();
  Receiver heir = session.receiver("c");
  const Numbers again = receive_what_is_there(heir);
  CHECK(std::set(again.begin(), again.end()).size() == again.size());
  for (Receiver* receiver : {&in, &lossy}) {
    while (const Result<Message> message = receiver->try_receive(0s))
      CHECK((number_of(*message) < 4 && message->part_count() == 4));
  }
  while (hints.size() < 4 && region.poll(patience) != 0) {
  }
  std::ranges::sort(hints);
  CHECK(hints == numbers(0, 4));
  CHECK(accounts_are_zero());
  CHECK(inspect().regions.size() == 1);
  return died;
}

/// A worker serves three requests, or with `side` 1 a requester makes them.
bool caller_dies(const std::string& point, Link link, std::size_t side) {
  const Session session = Session::open("s", {.size = 4 * mib});
  const Words crash{"SHMBROKER_CRASH_AT=" + point};
  Actor requester({"open", "sender pattern=request link=" + name_of(link)}, side == 1 ? crash : Words());
  Actor worker({"open", "receiver"}, side == 1 ? Words() : crash);
  worker.start("serve count=3");
  requester.start("request count=3");
  const std::string outcome = requester.read_line();
  CHECK((outcome == "ok" || (side == 1 ? outcome.empty() : outcome.starts_with("peer_lost"))));
  const bool died = side == 1 ? outcome.empty() : worker.read_line().empty();
  requester.kill();
  worker.kill();
  CHECK(accounts_are_zero());
  return died;
}

/// The first scenario to reach a point covers it, but the one for a fan-out passes through some in its own
/// way.
bool dies_somehow(const std::string& point, Link link) {
  const bool is_call = point.starts_with("call.") || point.starts_with("reply.");
  bool died = false;
  for (const auto scenario : is_call ? std::vector{caller_dies} : std::vector{stage_dies, fan_out_dies}) {
    if (died && !point.starts_with("send.") && !point.starts_with("re") && !point.starts_with("allocate."))
      break;
    if (died && point.starts_with("request.")) break;
    for (const std::size_t variant : {0U, 1U}) {
      // Past the first passage of each, the links take turns.
      const bool reached = scenario(point, link, variant);
      died = died || reached;
      for (int passage = link == Link::ring ? 2 : 3;
           reached && (variant == 1 || is_call) && passage <= passages_of(11); passage += 2) {
        INFO("passage " + std::to_string(passage));
        if (!scenario(point + ":" + std::to_string(passage), link, variant)) break;
      }
    }
  }
  return died;
}

/// Creation, growth, revocation, handover, a death with redelivery, and enough changes to compact the state.
void work_the_daemon() {
  Session session = Session::open("s", {.size = mib});
  Sender out = session.sender("c", {.link = Link::ring, .redeliver = 1});
  send_numbers(out, 0, 10, kib);
  Actor({"open", "receiver", "take count=3", "share", "allocate count=2"}).kill();
  Receiver in = session.receiver("c");
  out.close();
  Status end{};
  Numbers got = receive_to_end(in, end);
  std::ranges::sort(got);
  CHECK(got == numbers(0, 10));
  CHECK(end == Status::end_of_stream);
  std::vector<Message> pair(2);
  session.sender("e", {.link = Link::ring})
      .allocate_batch(5000, pair);  // of one lease, which is trimmed to the first for the next allocation
  Message survivor = numbered(std::move(pair.front()), 1);
  pair.clear();
  CHECK(session.try_allocate(mib - 8 * kib, patience));
  CHECK(number_of(survivor) == 1);
  survivor.reset();
  CHECK(session.try_allocate(mib, patience));
  for (int change = 0; change < 120; ++change) session.sender("e", {.link = Link::ring}).close();
  const SessionInfo info = inspect();
  CHECK(info.client_count == 1);
  CHECK(info.channels.at(0).redelivered_messages == 3);
  CHECK(info.channels.at(0).receivers == 1);
  CHECK(accounts_are_zero());
}

/// A region's life, a death that leaves a root suspect, and what a dead or lossy receiver leaves behind.
void work_the_sweeper() {
  Session session = Session::open("s", {.size = mib});
  Region region = session.create_region(64, nullptr);
  Sender out = session.sender("c", {.pattern = Pattern::broadcast, .link = Link::ring});
  const Receiver lossy = session.receiver("c", {.lossy = true});
  Actor victim({"open", "receiver"}, {"SHMBROKER_CRASH_AT=unshare.pending"});
  for (std::size_t block = 0; block < 3; ++block) {
    std::array parts{numbered(out.allocate(64), block), region.message(0, 64)};
    out.send(Message::join(parts));
  }
  victim.start("take count=2\nrelease");
  CHECK(victim.wait() == 128 + SIGKILL);
  std::size_t returned = 0;
  for (std::size_t count = 1; returned < 3 && count != 0; returned += count) count = region.poll(patience);
  CHECK(returned == 3);
  region.close();
  CHECK(accounts_are_zero());
  CHECK(inspect().regions.empty());
  CHECK(inspect().committed_bytes < mib);
}

}  // namespace

TEST_CASE("a client may die at every crash point") {
  const Daemon daemon;
  const Words points = points_in({"client", "proto"});
  REQUIRE(points.size() > 15);
  for (const std::string& point : points) {
    for (const Link link : {Link::ring, Link::zeromq}) {
      INFO(point + " on " + name_of(link));
      const bool reachable = link == Link::zeromq || !point.starts_with("wire.");
      CHECK(dies_somehow(point, link) == reachable);
    }
  }
}

TEST_CASE("a buffer that a death has left suspect is shared with no request to the daemon, and returns") {
  Fixture test;
  Sender out = test.sender();
  const Message table = out.allocate(mib);
  out.send(table.share());
  Actor victim({"open", "receiver"}, {"SHMBROKER_CRASH_AT=share.counted"});
  victim.start("take\nshare");
  CHECK(victim.wait() == 128 + SIGKILL);
  CHECK(inspect().client_count == 1);
  table.share().reset();
  const std::uint64_t before = test.session.counter(Counter::daemon_requests);
  for (int count = 0; count < 1000; ++count) table.share().reset();
  CHECK(test.session.counter(Counter::daemon_requests) == before);
}

TEST_CASE("the daemon may die at every crash point") {
  Words points = points_in({"daemon"});
  REQUIRE(points.size() > 10);
  points.insert(points.end(),
                {"send.numbered", "send.marked", "send.written", "send.published", "receive.acknowledged",
                 "lossy.evicted", "split.moving", "split.moved", "unshare.pending", "unshare.counted",
                 "unshare.seized", "block.returned", "block.flagged", "release.freed"});
  for (const std::string& point : points) {
    const int passages = point.starts_with("state.committed") || point.starts_with("request.") ? 24 : 3;
    for (int passage = 1; passage <= passages_of(passages); ++passage) {
      INFO(point + ":" + std::to_string(passage));
      Daemon daemon(
          {.restarts = true, .environment = {"SHMBROKER_CRASH_AT=" + point + ":" + std::to_string(passage)}});
      work_the_daemon();
      if (daemon.process().errors().find("keeper: restarting") == std::string::npos) work_the_sweeper();
      if (passage == 1) CHECK_HAS(daemon.process().errors(), "keeper: restarting");
      CHECK(Node::connect().sessions().empty());
    }
  }
}
