// Memory that clients add to a session, find in it, and give back early.
#include <csignal>

#include "support/child.hpp"
#include "support/fixture.hpp"

using namespace testing;

namespace {

Session with_segment(const std::string& name, std::optional<std::uint64_t> size = 4 * mib) {
  return Session::open("s", {.size = size, .segment_name = name});
}

std::optional<MemoryRange> memory_named(Session& session, const std::string& name) {
  const std::vector<MemoryRange> all = session.memories();
  const auto found = std::ranges::find(all, name, &MemoryRange::name);
  return found == all.end() ? std::nullopt : std::optional(*found);
}

bool lies_in(const Message& message, const MemoryRange& range) {
  return message.bytes().data() >= range.bytes.data() &&
         message.bytes().data() < range.bytes.data() + range.bytes.size();
}

Message of_parts(Sender& out, std::size_t count) {
  std::vector<Message> parts;
  parts.reserve(count);
  for (std::size_t index = 0; index < count; ++index) parts.push_back(numbered(out.allocate(8), index));
  return Message::join(parts);
}

void ignore(std::span<const ReleasedBlock> /*blocks*/) {}

}  // namespace

TEST_CASE("a session takes more than 16 named segments, and every client reads them all") {
  Fixture test(4 * mib);
  Receiver in = test.receiver();
  for (std::uint64_t number = 0; number < 40; ++number) {
    const std::string name = "part " + std::to_string(number);
    Sender out = with_segment(name).sender("c");
    send_numbers(out, number, 1, number % 2 == 0 ? 64 : mib);
    const Message message = in.receive().value();
    CHECK(number_of(message) == number);
    CHECK(lies_in(message, memory_named(test.session, name).value()));
    out.close();
    CHECK(in.receive().status() == Status::end_of_stream);
  }
  CHECK(inspect().size_bytes == 41 * (4 * mib));
}

TEST_CASE("a named segment keeps its first size, fills by itself, and outlives the daemon") {
  Daemon daemon({.restarts = true});
  Session first = with_segment("a");
  Session second = with_segment("b", 8 * mib);
  Message held = numbered(second.allocate(6 * mib), 1);
  daemon.restart(SIGKILL);
  Session third = with_segment("b", 64 * mib);
  CHECK(ERROR_OF(third.allocate(9 * mib)).errc() == Errc::too_large);
  CHECK(third.try_allocate(3 * mib, 0s).status() == Status::timeout);
  CHECK(first.try_allocate(3 * mib, patience));
  CHECK(number_of(held) == 1);
  held.reset();
  CHECK(third.try_allocate(7 * mib, patience));
  CHECK_HAS(ERROR_OF(with_segment("c", std::nullopt)).what(), "give a `size`");
  CHECK(ERROR_OF(Session::open("s", {.segment = 0, .segment_name = "a"})).errc() == Errc::invalid_argument);
  CHECK(eventually([] { return inspect().used_bytes == 0; }));
}

TEST_CASE("shrink gives the tail of a message to others, and keeps its front") {
  Fixture test(64 * mib);
  Sender out = test.sender();
  Receiver in = test.receiver();
  for (std::uint64_t number = 0; number < 20; ++number) {
    Result<Message> message = out.try_allocate(40 * mib, patience);
    REQUIRE(message);
    message->writable().back() = std::byte{1};
    message->shrink(mib / 2);
    out.send(numbered(std::move(*message), number));
  }
  CHECK(receive_numbers(in, 20) == numbers(0, 20));
}

TEST_CASE("shrink of one reference leaves the bytes of the others alone") {
  Fixture test(64 * mib);
  Message whole = numbered(test.session.allocate(40 * mib), 7);
  Message front = whole.share();
  front.shrink(64);
  whole.shrink(39 * mib);
  const Message tail = whole.slice(38 * mib, mib);
  const std::vector<std::byte> before(tail.bytes().begin(), tail.bytes().end());
  whole.shrink(64);
  CHECK(test.session.try_allocate(40 * mib, 0s).status() == Status::timeout);
  CHECK(std::ranges::equal(tail.bytes(), before));
}

TEST_CASE("a client finds another's region with its tag and flags, before any message") {
  Fixture test;
  std::vector<std::string> told;
  Session other =
      Session::open("s", {.on_map = [&](const MemoryRange& range) { told.push_back("+" + range.name); },
                          .on_unmap = [&](const MemoryRange& range) { told.push_back("-" + range.name); }});
  told.clear();
  Region region = test.session.create_region(mib, ignore, {.name = "r", .tag = 7, .flags = UINT64_MAX});
  region.bytes()[5] = std::byte{9};
  const MemoryRange found = memory_named(other, "r").value();
  CHECK((found.is_region && found.tag == 7 && found.flags == UINT64_MAX && found.bytes[5] == std::byte{9}));
  region.close();
  CHECK(eventually([&] { return !memory_named(other, "r"); }));
  CHECK(eventually([&] { return found.bytes[5] == std::byte{0}; }));  // it is mapped, and its pages have gone
  region = test.session.create_region(mib, ignore, {.name = "r"});
  CHECK(memory_named(other, "r").value().serial != found.serial);
  CHECK(told == Words{"+r", "-r", "+r"});
}

TEST_CASE("a kept region outlives its creator's death and the daemon, until it is removed") {
  Daemon daemon({.restarts = true});
  Session session = Session::open("s");
  in_child([] {
    Region region = Session::open("s").create_region(mib, ignore, {.name = "r", .keep = true, .tag = 3});
    region.bytes()[0] = std::byte{42};
    static_cast<void>(std::raise(SIGKILL));
  });
  REQUIRE(eventually([] { return inspect().clients.size() == 1; }));
  daemon.restart(SIGKILL);
  CHECK(memory_named(session, "r").value().bytes[0] == std::byte{42});
  CHECK(ERROR_OF(session.create_region(mib, ignore, {.name = "r", .tag = 4})).errc() == Errc::conflict);
  CHECK_HAS(ERROR_OF(session.create_region(mib, ignore, {.keep = true})).what(), "no name");
  Region region = session.create_region(mib, ignore, {.name = "r"});
  CHECK(region.bytes()[0] == std::byte{42});
  region.remove();
  CHECK(eventually([&] { return !memory_named(session, "r"); }));
}

TEST_CASE("a message has more than 65,536 parts") {
  Fixture test;
  Sender out = test.sender();
  Receiver in = test.receiver();
  out.send(of_parts(out, 70'000));
  const std::vector<Message> parts = in.receive()->split();
  Numbers seen;
  std::ranges::transform(parts, std::back_inserter(seen), number_of);
  CHECK(std::ranges::equal(seen, numbers(0, 70'000)));
}

TEST_CASE("an anchor holds a session and its messages for whichever process has it") {
  Daemon daemon;
  os::Fd anchor;
  {
    Session session = Session::open("s");
    anchor.reset(session.anchor());
    Sender out = session.sender("c");
    send_numbers(out, 0, 3);
  }
  REQUIRE(eventually([] { return inspect().clients.size() == 1; }));
  {
    Receiver in = Session::open("s").receiver("c");
    CHECK(receive_numbers(in, 3) == numbers(0, 3));
  }
  anchor.reset();
  CHECK(eventually([] { return Node::connect().sessions().empty(); }));
  CHECK(daemon.process().errors().find("died") == std::string::npos);
}

TEST_CASE("after a burst of one size, a full session serves the next size in few leases") {
  Fixture test(16 * mib);
  const auto fill = [&](std::size_t size, std::size_t count) {
    std::vector<Message> held;
    while (held.size() < count) held.push_back(test.session.try_allocate(size, patience).value());
  };
  fill(1000, 16'000);
  const std::uint64_t before = test.session.counter(Counter::leases);
  fill(5000, 2400);
  CHECK(test.session.counter(Counter::leases) - before < 400);
}
