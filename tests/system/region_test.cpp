#include <csignal>
#include <map>

#include <thread>

#include "support/fixture.hpp"

using namespace testing;

namespace {

/// Keeps the hints that come back.
struct Creator {
  Numbers hints;
  std::vector<ReleasedBlock> last;
  Region region;

  explicit Creator(Session& session, std::size_t size = mib, const RegionOptions& options = {})
      : region(session.create_region(
            size,
            [this](std::span<const ReleasedBlock> blocks) {
              last.assign(blocks.begin(), blocks.end());
              for (const ReleasedBlock& block : blocks) hints.push_back(block.hint);
            },
            options)) {}

  void send(Sender& out, std::uint64_t first, std::uint64_t count) {
    for (std::uint64_t number = first; number < first + count; ++number)
      out.send(numbered(region.message(number * 64, 64, number), number));
  }
  /// All so far, in order, once there are `count`.
  Numbers await(std::size_t count) {
    while (hints.size() < count && region.poll(patience) != 0) {
    }
    std::ranges::sort(hints);
    return hints;
  }
};

}  // namespace

TEST_CASE("blocks travel as ordinary messages and come back once and in bulk") {
  Fixture fixture;
  Creator creator(fixture.session);
  Sender out = fixture.sender({.capacity = 4096});
  Actor consumer({"open", "receiver"});
  creator.send(out, 0, 3000);
  consumer.tell("take count=3000");
  consumer.tell("check");
  CHECK(creator.region.poll() == 0);
  CHECK(creator.region.poll(1ms) == 0);
  CHECK(creator.region.outstanding().size() == 3000);
  CHECK(inspect().regions.at(0).buffers == 3000);
  consumer.tell("release");
  CHECK(creator.region.poll() == 3000);
  CHECK(creator.await(3000) == numbers(0, 3000));
  CHECK(creator.region.poll() == 0);
  CHECK(creator.region.outstanding().empty());
}

TEST_CASE("a block comes back as it was made when its last slice is gone") {
  Fixture fixture;
  Creator creator(fixture.session);
  Message block = creator.region.message(4099, 1000, UINT64_MAX);
  CHECK(block.writable().data() == creator.region.bytes().data() + 4099);
  block.shrink(500);
  std::array parts{fixture.session.allocate(8), block.slice(1, 2)};
  Message whole = Message::join(parts);
  block.reset();
  CHECK(creator.region.poll() == 0);
  whole.reset();
  REQUIRE(creator.region.poll() == 1);
  CHECK(std::tuple(creator.last[0].offset, creator.last[0].size, creator.last[0].hint) ==
        std::tuple(4099, 1000, UINT64_MAX));
}

TEST_CASE("a waiting creator gets back the blocks of a killed consumer") {
  Fixture fixture;
  Creator creator(fixture.session);
  Sender out = fixture.sender();
  Actor consumer({"open", "receiver"});
  creator.send(out, 0, 10);
  consumer.tell("take count=4");
  consumer.tell("share count=2");
  consumer.start("exit");
  CHECK(creator.await(4) == numbers(0, 4));
  Actor heir({"open", "receiver", "take count=6"});
  heir.start("release");
  CHECK(creator.await(10) == numbers(0, 10));
}

TEST_CASE("a region outlives its creator until its last message and then frees its pages") {
  Fixture fixture;
  Receiver in = fixture.receiver();
  Actor creator({"open", "sender", "region size=64MiB", "block count=2", "pass", "block"});
  creator.kill();
  Message first = in.receive().value();
  CHECK(receive_numbers(in, 1) == Numbers{1});
  CHECK(inspect().regions.at(0).creator == std::nullopt);
  CHECK(inspect().committed_bytes >= 64 * mib);
  CHECK(number_of(first) == 0);
  first.reset();
  CHECK(inspect().regions.empty());
  CHECK(inspect().committed_bytes < mib);
}

TEST_CASE("a restarted creator takes up its region and learns which blocks are out") {
  Daemon daemon({.restarts = true});
  Node::connect().create("s", {.size = mib});
  Actor({"open", "sender", "region name=card size=1MiB", "block count=5", "pass", "block"}).kill();
  Actor consumer({"open", "receiver", "expect count=2", "take"});
  daemon.restart(SIGKILL);

  Session session = Session::open("s");
  CHECK_HAS(ERROR_OF(Creator(session, 2 * mib, {.name = "card"})).what(),
            "size 2 MiB conflicts with the region's size 1 MiB");
  CHECK(ERROR_OF(Creator(session, mib, {.name = "card", .lock = true})).errc() == Errc::conflict);
  Creator creator(session, mib, {.name = "card"});
  CHECK_HAS(consumer.ask("region name=card size=1MiB"), "in_use");
  CHECK(creator.region.is_resumed());
  CHECK(number_in(creator.region.bytes().subspan(128, 64)) == 2);
  CHECK(creator.region.outstanding().size() == 6);
  CHECK(creator.await(3) == Numbers{0, 1, 5});
  CHECK(creator.region.outstanding().front().hint == 2);
  consumer.start("take count=2\nrelease");
  CHECK(creator.await(6) == numbers(0, 6));

  creator.region.close();
  CHECK(inspect().regions.size() == 1);
  Creator(session, mib, {.name = "card"}).region.remove();
  CHECK(inspect().regions.empty());
  CHECK(!Creator(session, 2 * mib, {.name = "card"}).region.is_resumed());
  CHECK(accounts_are_zero());
}

TEST_CASE("a region that lives by one message owes its next creator every block") {
  Fixture fixture;
  Message last;
  {
    Creator first(fixture.session, mib, {.name = "card"});
    std::vector<Message> blocks;
    for (std::uint64_t hint = 0; hint < 600; ++hint) blocks.push_back(first.region.message(0, 1, hint));
    last = std::move(blocks.back());
  }
  Creator next(fixture.session, mib, {.name = "card"});
  last.reset();
  CHECK(next.await(600) == numbers(0, 600));
}

TEST_CASE("a region counts against the quota and refuses what lies outside it") {
  const Daemon daemon({.config = R"({"limits": {"bytes": "64MiB"}})"});
  Session session = Session::open("s");
  session.allocate(48 * mib).reset();
  Creator creator(session, 40 * mib + 1);
  CHECK(creator.region.bytes().size() == 40 * mib + 1);
  CHECK_HAS(ERROR_OF(Creator(session, 30 * mib)).what(),
            "30 MiB, which does not fit in what is left of the user's quota of 64 MiB");
  CHECK(ERROR_OF(session.try_allocate(30 * mib, 0s)).errc() == Errc::limit_exceeded);
  CHECK(ERROR_OF(Creator(session, 0)).errc() == Errc::invalid_argument);
  CHECK(ERROR_OF(Creator(session, 1, {.name = "a\n"})).errc() == Errc::invalid_argument);
  CHECK_HAS(ERROR_OF(creator.region.message(40 * mib, 2)).what(), "lies outside");
  CHECK(ERROR_OF(creator.region.message(SIZE_MAX, 2)).errc() == Errc::invalid_argument);
  CHECK(ERROR_OF(creator.region.message(1, SIZE_MAX)).errc() == Errc::invalid_argument);
  session.interrupt();
  CHECK(ERROR_OF(creator.region.poll(patience)).errc() == Errc::interrupted);
  session.resume();
  creator.region.close();
  CHECK(ERROR_OF(creator.region.poll()).errc() == Errc::closed);
  CHECK(session.try_allocate(48 * mib, patience));
}

TEST_CASE(
    "the quota of a region that has closed is free for a request that the daemon hears of in the same turn") {
  Daemon daemon({.config = R"({"limits": {"bytes": "64MiB"}})"});
  Session session = Session::open("s");
  Sender out = session.sender("c", {.link = Link::ring});
  Region region = session.create_region(40 * mib, nullptr);
  daemon.process().stop();
  region.close();
  const std::uint64_t rings = session.counter(Counter::daemon_requests);
  const std::jthread waker([&] {
    eventually([&] { return session.counter(Counter::daemon_requests) != rings; });
    daemon.process().resume();
  });
  CHECK(out.try_allocate(48 * mib, patience));
}

TEST_CASE("a callback may send its blocks again and an exception from it repeats none") {
  Fixture fixture;
  Region region;
  int rounds = 0;
  region = fixture.session.create_region(kib, [&](std::span<const ReleasedBlock> blocks) {
    if (++rounds == 3) region.poll();
    region.message(blocks[0].offset, blocks[0].size).reset();
  });
  region.message(0, kib).reset();
  CHECK(region.poll() + region.poll() == 2);
  CHECK_HAS(ERROR_OF(region.poll()).what(), "its callback called poll()");
  CHECK(region.poll() == 0);
}

TEST_CASE("a message stays queued while its region cannot be mapped") {
  Fixture fixture;
  Creator creator(fixture.session);
  Sender out = fixture.sender();
  Actor consumer({"open", "receiver", "use_up_fds"});
  creator.send(out, 0, 2);
  CHECK_HAS(consumer.ask("expect"), "ulimit -n");
  consumer.tell("free_fds");
  consumer.tell("expect count=2");
}

TEST_CASE("each range is announced once before its first message and again before it is unmapped") {
  Fixture fixture;
  std::map<const std::byte*, MemoryRange> known;
  int notices = 0;
  bool refuse = false;
  const auto is_known = [&](std::span<const std::byte> bytes) {
    return std::ranges::any_of(known, [&](const auto& entry) {
      return bytes.data() >= entry.first && bytes.data() < entry.first + entry.second.bytes.size();
    });
  };
  const auto on_map = [&](const MemoryRange& range) {
    if (refuse) throw std::logic_error("no room on the card");
    ++notices;
    CHECK(known.emplace(range.bytes.data(), range).second);
  };
  const auto on_unmap = [&](const MemoryRange& range) {
    static_cast<void>(*static_cast<const volatile std::byte*>(range.bytes.data()));  // it is still mapped
    CHECK(known.erase(range.bytes.data()) == 1);
  };
  {
    Session session = Session::open("s", {.on_map = on_map, .on_unmap = on_unmap});
    CHECK(is_known(session.allocate(1).bytes()));
    Receiver in = session.receiver("c", {.link = fixture.link});
    Sender out = fixture.sender();
    for (const char* name : {"first", "second"}) {
      Creator creator(fixture.session, mib, {.name = name});
      std::array parts{out.allocate(8), creator.region.message(0, 8)};
      out.send(Message::join(parts));
      creator.send(out, 1, 2);
      refuse = true;
      CHECK_THROWS_AS(in.receive(), std::logic_error);
      refuse = false;
      CHECK(is_known(in.receive().value().split().at(1).bytes()));
      CHECK(receive_numbers(in, 2) == Numbers{1, 2});
      CHECK(std::ranges::count(known, name, [](const auto& entry) { return entry.second.name; }) == 1);
      creator.region.close();
      CHECK(inspect().regions.empty());
    }
    CHECK(in.try_receive(1ms).status() == Status::timeout);
    CHECK(known.size() == 1);
  }
  CHECK(known.empty());
  CHECK(notices == 3);
}
