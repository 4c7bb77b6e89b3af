// Sizes, back-pressure by memory, caps, reserves and quotas.
#include <csignal>
#include <random>
#include <thread>

#include "support/catch.hpp"
#include "support/daemon.hpp"

using namespace testing;

namespace {

std::vector<Message> fill(Session& session, std::size_t size) {
  std::vector<Message> held;
  while (Result<Message> message = session.try_allocate(size, 0s)) held.push_back(std::move(*message));
  return held;
}

}  // namespace

TEST_CASE("a session of 60 GiB commits nothing until it is used") {
  const Daemon daemon;
  const Session session = Session::open("s", {.size = 60 * gib});
  CHECK(inspect().size_bytes == 60 * gib);
  CHECK(inspect().committed_bytes == 0);
}

TEST_CASE("a message of 11 GB passes between processes") {
  SKIP_UNLESS(number_after("/proc/meminfo", "MemAvailable:") > 15'000'000, "it needs 15 GB of free memory");
  const Daemon daemon({.config = R"({"budget": "12GiB", "limits": {"bytes": "100%"}})"});
  constexpr std::size_t size = 11'000'000'000;
  Session session = Session::open("s", {.size = size});
  Actor stage({"open", "receiver link=zeromq", "sender channel=d link=ring"});
  Message message = session.allocate(size);
  for (std::size_t at = 0; at < size; at += 1'000'003) message.writable()[at] = static_cast<std::byte>(at);
  message.writable().back() = std::byte{42};
  session.sender("c").send(std::move(message));
  stage.tell("forward");
  message = session.receiver("d").receive().value();
  REQUIRE(message.size() == size);
  bool intact = message.bytes().back() == std::byte{42};
  for (std::size_t at = 0; at < size; at += 1'000'003)
    intact = intact && message.bytes()[at] == static_cast<std::byte>(at);
  CHECK(intact);
  message.reset();
  CHECK(accounts_are_zero());
}

TEST_CASE("an allocation that can never fit fails at once with the sizes") {
  const Daemon daemon;
  Session session = Session::open("daq", {.size = 8 * gib});
  const Error error = ERROR_OF(session.allocate(11 * gib));
  CHECK(error.errc() == Errc::too_large);
  CHECK(std::string(error.what()) ==
        "session \"daq\": cannot allocate 11 GiB: the session is 8 GiB; raise its size");
  CHECK(ERROR_OF(session.try_allocate(SIZE_MAX, 1h)).errc() == Errc::too_large);
  std::vector<Message> batch(9);
  CHECK(ERROR_OF(session.sender("c").allocate_batch(gib, batch)).errc() == Errc::too_large);
}

TEST_CASE("a bad name or size makes no session") {
  const Daemon daemon;
  for (const std::string& name :
       Words{"", "a/b", "new\nline", "\xff", std::string(256, 'x'), std::string(mib, 'x')}) {
    CHECK(ERROR_OF(Session::open(name)).errc() == Errc::invalid_argument);
  }
  for (const std::uint64_t size : {0UL, UINT64_MAX})
    CHECK(ERROR_OF(Session::open("s", {.size = size})).errc() == Errc::invalid_argument);
  CHECK(ERROR_OF(Session::open("s", {.size = mib, .reserve = 2 * mib})).errc() == Errc::too_large);
  CHECK(Node::connect().sessions().empty());
}

TEST_CASE("the second size for a session is refused with both") {
  const Daemon daemon;
  const Session first = Session::open("s", {.size = 64 * mib});
  const Error error = ERROR_OF(Session::open("s", {.size = 32 * mib}));
  CHECK(error.errc() == Errc::conflict);
  CHECK_HAS(error.what(), "size 32 MiB conflicts with the session's size 64 MiB");
  CHECK(Session::open("s").size() == 64 * mib);
}

TEST_CASE("an allocation waits for memory that another process releases") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 16 * mib});
  std::vector<Message> held = fill(session, mib);
  CHECK(held.size() == 16);
  Actor other({"open"});
  other.start("allocate size=3MiB");
  REQUIRE(comes_to_wait(WaitReason::memory));
  CHECK(inspect().waiters.at(0).bytes == 3 * mib);
  held.clear();
  CHECK(other.read_line() == "ok");
  other.tell("release");
  CHECK(accounts_are_zero());
}

TEST_CASE("a stream flows through a session that holds two of its messages") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 128 * kib});
  Receiver in = session.receiver("c", {.link = GENERATE(Link::ring, Link::zeromq)});
  Actor first({"open", "sender"});
  Actor second({"open", "sender"});
  first.start("send count=300 size=64KiB\nclose");
  second.start("send count=300 first=300 size=40KiB\nclose");
  Status end{};
  Numbers got = receive_to_end(in, end);
  std::ranges::sort(got);
  CHECK(got == numbers(0, 600));
  CHECK(accounts_are_zero());
}

TEST_CASE("mixed sizes released out of order leave the session in one piece") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 64 * mib});
  std::mt19937 random(5);  // NOLINT(cert-*)
  std::vector<Message> held;
  std::uint64_t failures = 0;
  for (std::uint64_t number = 0; number < 1500; ++number) {
    const bool header = number % 2 == 0;
    Result<Message> message = session.try_allocate(header ? 100 : 1 + random() % (6 * mib), 0s);
    if (message) {
      held.push_back(header ? numbered(std::move(*message), number) : std::move(*message));
      continue;
    }
    if (failures++ == 0)
      CHECK_HAS(session.explain_shortage(), "of 64 MiB is free, and the largest free block is");
    std::ranges::shuffle(held, random);
    for (const Message& kept : held) CHECK((kept.size() != 100 || number_of(kept) % 2 == 0));
    held.resize(held.size() / 2);
  }
  CHECK(failures > 0);
  held.clear();
  CHECK(session.try_allocate(64 * mib, patience));
}

TEST_CASE("idle leases come back from a client that is stopped") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 8 * mib});
  Actor idle({"open", "allocate count=1000 size=4KiB", "release"});
  idle.stop();
  Message whole = numbered(session.allocate(8 * mib), 3);
  idle.signal(SIGCONT);
  idle.start("allocate count=10 size=4KiB");
  REQUIRE(comes_to_wait(WaitReason::memory));
  CHECK(number_of(whole) == 3);
  whole.reset();
  CHECK(idle.read_line() == "ok");
}

TEST_CASE("a cap or a reserve keeps a stage moving behind a flood") {
  const Daemon daemon;
  const bool capped = GENERATE(true, false);
  Session stage = Session::open("s", {.size = 4 * mib, .reserve = capped ? 0 : 256 * kib});
  Receiver in = stage.receiver("c", {.link = Link::ring});
  Actor flood({capped ? "open cap=3MiB" : "open", "sender"});
  flood.start("send count=200 size=128KiB");
  REQUIRE(comes_to_wait(capped ? WaitReason::cap : WaitReason::memory));
  for (const std::uint64_t number : numbers(0, 200)) {
    const Result<Message> output = stage.try_allocate(number % 2 == 0 ? 200 * kib : 100 * kib, patience);
    REQUIRE(output);
    REQUIRE(number_of(in.receive().value()) == number);
  }
  CHECK(flood.read_line() == "ok");
  in.close();
  const Session onlooker = Session::open("s");
  stage = Session();
  CHECK(accounts_are_zero());
}

TEST_CASE("a hoarder is named with its bytes and age and its cap stops only itself") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 64 * mib});
  Actor hoarder({"open name=hoarder cap=4MiB", "allocate count=4 size=1MiB"});
  CHECK_HAS(hoarder.ask("allocate size=5MiB"), "cannot allocate 5 MiB: this client's cap is 4 MiB");
  hoarder.start("allocate size=1MiB");
  REQUIRE(comes_to_wait(WaitReason::cap));
  CHECK(fill(session, mib).size() == 60);
  CHECK(eventually([] { return inspect().clients.at(1).oldest_held >= 1s; }));
  const ClientInfo client = inspect().clients.at(1);
  CHECK(client.name == "hoarder");
  CHECK(client.pid == static_cast<std::uint32_t>(hoarder.pid()));
  CHECK(client.held_bytes == 4 * mib);
  CHECK_HAS(run({program("shmctl"), "show", "s"}).output, "1 MiB of memory, at its cap");
}

TEST_CASE("committed memory counts against the quota and moves between sessions") {
  const Daemon daemon({.config = GENERATE(R"({"limits": {"bytes": "65MiB"}})",
                                          R"({"budget": "65MiB", "limits": {"bytes": "1GiB"}})")});
  Session first = Session::open("s", {.size = gib});
  Session second = Session::open("t", {.size = gib});
  const Error never = ERROR_OF(first.allocate(100 * mib));
  CHECK(never.errc() == Errc::limit_exceeded);
  CHECK_HAS(never.what(), "of 65 MiB");

  std::vector<Message> held = fill(first, 8 * mib);
  CHECK(held.size() == 8);
  CHECK(ERROR_OF(second.allocate(8 * mib)).errc() == Errc::limit_exceeded);
  CHECK(ERROR_OF(Session::open("t", {.reserve = 8 * mib})).errc() == Errc::limit_exceeded);
  held.clear();
  CHECK(second.try_allocate(60 * mib, patience));
  CHECK(inspect("s").committed_bytes + inspect("t").committed_bytes <= 65 * mib);
  CHECK(fill(first, 8 * mib).size() == 8);
  CHECK(inspect("t").committed_bytes <= mib);
}

TEST_CASE("limits on sessions and clients and channels refuse with the key and then recover") {
  const Daemon daemon({.config = R"({"limits": {"sessions": 1, "clients": 2, "channels": 1}})"});
  Session first = Session::open("s");
  CHECK_HAS(ERROR_OF(Session::open("t")).what(), "limits.sessions");
  Session second = Session::open("s");
  CHECK_HAS(ERROR_OF(Session::open("s")).what(), "limits.clients");
  Receiver in = first.receiver("c", {.link = Link::ring});
  CHECK_HAS(ERROR_OF(first.sender("d")).what(), "limits.channels");
  in.close();
  second = Session();
  CHECK_NOTHROW(Session::open("s").sender("d"));
}

TEST_CASE("threads that wait for memory hold up no other thread") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 8 * mib});
  Message held = session.allocate(6 * mib);
  std::jthread large([&] { static_cast<void>(session.allocate(4 * mib)); });
  CHECK(comes_to_wait(WaitReason::memory));
  CHECK(session.try_allocate(100, patience));
  held.reset();
  large.join();
  CHECK(accounts_are_zero());
}

TEST_CASE("two batches that each need most of the session do not block each other") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 64 * mib});
  std::vector<Message> three(3);
  CHECK_HAS(ERROR_OF(session.sender("d").allocate_batch(21'000'000, three)).what(), "in slots of 22 MiB");

  Receiver in = session.receiver("c", {.link = Link::ring, .senders = 2});
  const auto produce = [&] {
    Sender out = session.sender("c");
    std::vector<Message> batch(10);
    for (int round = 0; round < 5 && out.try_allocate_batch(4 * mib, batch, patience) == Status::ok; ++round)
      out.send_batch(batch);
  };
  const std::jthread first(produce);
  const std::jthread second(produce);
  int received = 0;
  while (in.receive()) ++received;
  CHECK(received == 100);
}

TEST_CASE("a waiter that is stopped does not pin the lease that comes for it") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 64 * mib});
  Message held = session.allocate(40 * mib);
  Actor waiter({"open"});
  waiter.start("allocate size=40MiB");
  REQUIRE(comes_to_wait(WaitReason::memory));
  waiter.stop();
  held.reset();
  REQUIRE(eventually([] { return inspect().clients.at(1).leased_bytes == 40 * mib; }));
  CHECK(session.try_allocate(40 * mib, patience));
  waiter.signal(SIGCONT);
  CHECK(waiter.read_line() == "ok");
}

TEST_CASE("a stream of small messages does not starve a large one") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 16 * mib});
  // A shared buffer that is held is no place to keep for it, although that would be the best fit.
  const Message held = GENERATE(false, true) ? session.allocate(4 * mib).share() : Message();
  const Message fence = session.allocate(64);
  Receiver in = session.receiver("c", {.link = Link::ring});
  Actor flood({"open", "sender"});
  flood.start("send count=1000000 size=256KiB");
  REQUIRE(comes_to_wait(WaitReason::memory));
  Actor large({"open"});
  large.start("allocate size=4MiB");
  // Each release is taken up by the flood before the next.
  std::uint64_t expected = 0;
  CHECK(eventually([&] {
    REQUIRE(number_of(in.try_receive(patience).value()) == expected++);
    const SessionInfo info = inspect();
    return info.clients.at(2).held_messages == 1;
  }));
}

TEST_CASE("a reserve holds as many messages as it has bytes for") {
  const Daemon daemon;
  Session stage = Session::open("s", {.size = 128 * mib, .reserve = 512 * kib});
  stage.allocate(256 * kib).reset();
  Session flood = Session::open("s");
  const std::vector<Message> held = fill(flood, 256 * kib);
  CHECK(fill(stage, 256 * kib).size() == 2);
  CHECK_HAS(ERROR_OF(stage.allocate(128 * mib - 1)).what(), "reserve of 512 KiB");
}

TEST_CASE("tickets and journals count against the quota and come back") {
  const Daemon daemon({.config = R"({"limits": {"bytes": "8MiB"}})"});
  Session session = Session::open("s");
  CHECK(fill(session, 64).size() > 60'000);
  CHECK(session.try_allocate(7 * mib, patience));
  CHECK_HAS(ERROR_OF(session.sender("c", {.capacity = mib})).what(), "its queues need 32 MiB");
  const Sender out = session.sender("c", {.capacity = 128 * kib});
  CHECK(inspect().committed_bytes <= 8 * mib + 128 * kib);
  CHECK(fill(session, 64).size() > 25'000);
}

TEST_CASE("a client with many endpoints is cleaned up whole") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = mib});
  Sender out = session.sender("c", {.link = Link::ring, .capacity = 8});
  Actor mesh({"open", "endpoints count=40"});
  send_numbers(out, 0, 100);
  mesh.kill();
  Receiver in = session.receiver("c");
  CHECK(receive_numbers(in, 100) == numbers(0, 100));
  CHECK(out.lost_receivers() == 40);
  CHECK(accounts_are_zero());
}
