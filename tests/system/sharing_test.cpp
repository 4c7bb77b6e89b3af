// Shares, slices and multipart messages.
#include <random>
#include <thread>

#include "support/fixture.hpp"

using namespace testing;

namespace {

Message joined(Session& session, const Numbers& parts) {
  std::vector<Message> messages;
  messages.reserve(parts.size());
  for (const std::uint64_t number : parts)
    messages.push_back(numbered(session.allocate(64 + 8 * number), number));
  return Message::join(messages);
}

Numbers parts_of(const Message& message) {
  Numbers all;
  for (const auto part : message.parts()) all.push_back(number_in(part));
  return all;
}

}  // namespace

TEST_CASE("shares and slices are the same bytes and keep them until the last is gone") {
  Fixture fixture;
  Sender out = fixture.sender();
  Receiver in = fixture.receiver();
  Message whole = numbered(out.allocate(mib), 7);
  const std::byte* data = whole.bytes().data();
  out.send(whole.share());
  out.send(whole.slice(100, 50).slice(10, 20));
  CHECK(!whole.is_writable());
  CHECK_HAS(ERROR_OF(whole.writable()).what(), "shared");
  CHECK(inspect().used_bytes == mib);
  CHECK(inspect().live_messages == 3);
  whole.reset();

  Message share = in.receive().value();
  const Message slice = in.receive().value();
  CHECK(share.bytes().data() == data);
  CHECK(number_of(share) == 7);
  CHECK(!share.is_writable());
  share.reset();
  CHECK(slice.bytes().data() == data + 110);
  CHECK(slice.size() == 20);
  CHECK(inspect().used_bytes == mib);
}

TEST_CASE("a slice outside its message and a bad join are refused and lose nothing") {
  Fixture fixture;
  Message message = fixture.session.allocate(100);
  CHECK_HAS(ERROR_OF(message.slice(60, 41)).what(), "41 bytes at offset 60 of a message of 100");
  CHECK(ERROR_OF(message.slice(SIZE_MAX, 2)).errc() == Errc::invalid_argument);
  CHECK(message.is_writable());
  CHECK(message.slice(100, 0).size() == 0);
  CHECK(ERROR_OF(Message().share()).errc() == Errc::invalid_argument);
  CHECK(ERROR_OF(Message::join({})).errc() == Errc::invalid_argument);

  std::array<Message, 2> parts{std::move(message), Message()};
  CHECK_HAS(ERROR_OF(Message::join(parts)).what(), "moved from");

  parts[1] = joined(fixture.session, {1, 2});
  CHECK_HAS(ERROR_OF(Message::join(parts)).what(), "split it first");
  CHECK_HAS(ERROR_OF(parts[1].slice(0, 1)).what(), "split it first");
  CHECK_HAS(ERROR_OF(parts[1].split(std::span(parts).first(1))).what(), "part_count");
  std::vector<Message> too_many((1 << 20) + 1);
  CHECK_HAS(ERROR_OF(Message::join(too_many)).what(), "1048576");
  CHECK((parts[0] && parts[1]));
}

TEST_CASE("a share outlives its Session and its killed origin") {
  Fixture fixture;
  Receiver in = fixture.receiver();
  Actor origin(
      {"open", "sender", "allocate size=1MiB", "share count=2", "pass", "allocate", "share count=5"});
  const Message kept = in.receive().value();
  origin.kill();
  Status end{};
  CHECK(receive_to_end(in, end) == Numbers{0, 0});
  CHECK(inspect().used_bytes == mib);
  CHECK(number_of(kept.share()) == 0);
  CHECK(number_of(numbered(Session::open("s").allocate(64), 3).share().share()) == 3);
}

TEST_CASE("a multipart message takes one place and splits into its own parts") {
  Fixture fixture;
  Sender out = fixture.sender({.capacity = 1});
  Receiver in = fixture.receiver({}, "d");
  Actor stage({"open", "receiver", "sender channel=d"});
  Message whole = joined(fixture.session, numbers(0, 300));
  const std::byte* first = whole.bytes().data();
  CHECK(out.try_send(whole, 0s) == Status::ok);
  stage.tell("forward");

  whole = in.receive().value();
  CHECK(whole.part_count() == 300);
  CHECK(parts_of(whole) == numbers(0, 300));
  CHECK(whole.writable().data() == first);
  CHECK(inspect().live_messages == 1);
  std::vector<Message> parts = whole.split();
  CHECK(!whole);
  CHECK(parts.back().is_writable());
  parts.erase(parts.begin(), parts.end() - 1);
  CHECK(number_of(parts.front()) == 299);
  CHECK(inspect().used_bytes == parts.front().size());
}

TEST_CASE("the parts of a shared multipart message are slices that can be joined again and again") {
  Fixture fixture;
  Message whole = joined(fixture.session, {1, 2, 3});
  for (int depth = 0; depth < 5000; ++depth) {
    std::vector<Message> parts = whole.share().split();
    std::ranges::rotate(parts, parts.begin() + 1);
    whole = Message::join(parts);
  }
  CHECK(parts_of(whole) == Numbers{3, 1, 2});
  CHECK(!whole.is_writable());
  if (GENERATE(true, false)) return;
  fixture.sender().send(std::move(whole));
  Actor({"open", "receiver", "take"}).kill();
}

TEST_CASE("a message of 10000 parts arrives whole or not at all when its sender is killed") {
  Fixture fixture;
  Receiver in = fixture.receiver({.capacity = 2});
  for (const std::uint64_t before_kill : {0U, 1U, 3U}) {
    Actor sender({"open", "sender"});
    sender.start("frames count=1000 parts=10000");
    std::uint64_t frames = 0;
    for (Result<Message> frame = Message(); frame;) {
      if (frames == before_kill) sender.kill();
      frame = in.try_receive(patience);
      if (frame) CHECK(parts_of(*frame) == Numbers(10000, frames++));
      if (!frame) CHECK(frame.status() == Status::peer_lost);
    }
  }
}

TEST_CASE("a received message is redelivered although its receiver had shared or joined it") {
  Fixture fixture;
  Sender out = fixture.sender({.redeliver = 1});
  send_numbers(out, 0, 1);
  out.send(joined(fixture.session, {1, 5}));
  send_numbers(out, 2, 1);
  Actor({"open", "receiver", "take", "allocate", "join", "take", "share count=2", "take", "share"}).kill();
  Receiver in = fixture.receiver();
  std::vector<Numbers> again(3);
  for (Numbers& parts : again) parts = parts_of(in.try_receive(patience).value());
  std::ranges::sort(again);
  CHECK(again == std::vector<Numbers>{{0}, {1, 5}, {2}});
  CHECK(in.try_receive(0s).status() == Status::timeout);
}

TEST_CASE("sharing goes on when messages fill the quota") {
  const Daemon daemon({.config = R"({"limits": {"bytes": "16MiB"}})"});
  Session session = Session::open("s");
  std::vector<Message> held;
  while (Result<Message> message = session.try_allocate(4 * kib, 0s)) held.push_back(std::move(*message));
  CHECK(held.size() > 3900);
  for (int share = 0; share < 1000; ++share) held.push_back(held.front().share());
  held.clear();
  CHECK(accounts_are_zero());
}

TEST_CASE("threads share and release references to one buffer") {
  Fixture fixture;
  const Message origin = numbered(fixture.session.allocate(kib), 9);
  std::atomic<int> intact = 0;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&intact, own = origin.share()]() mutable {
      for (int round = 0; round < 2000; ++round) own = own.share();
      intact += number_of(own) == 9 ? 1 : 0;
    });
  }
  threads.clear();
  CHECK(intact == 4);
}

TEST_CASE("random shares and joins and splits keep every byte and free every buffer") {
  Fixture fixture(4 * mib);
  std::minstd_rand random(GENERATE(1U, 2U));
  std::vector<std::pair<Message, Numbers>> live;
  for (std::uint64_t step = 0; step < 4000; ++step) {
    std::ranges::shuffle(live, random);
    const auto choice = live.size() < 2 ? 0 : (live.size() > 30 ? 4 : random() % 5);
    if (choice == 0) live.emplace_back(numbered(fixture.session.allocate(64), step), Numbers{step});
    auto [message, expected] = std::move(live.back());
    live.pop_back();
    REQUIRE(parts_of(message) == expected);
    if (choice == 1) live.emplace_back(message.share(), expected);
    if (choice == 2 && expected.size() == 1 && live.back().second.size() == 1) {
      std::array parts{std::move(live.back().first), std::move(message)};
      live.back().first = Message::join(parts);
      live.back().second.push_back(expected[0]);
    } else if (choice == 3) {
      for (std::size_t index = 0; Message & part : message.split())
        live.emplace_back(std::move(part), Numbers{expected.at(index++)});
    } else if (choice != 4) {
      live.emplace_back(std::move(message), expected);
    }
  }
}

TEST_CASE("a pmr container builds its elements inside a message") {
  Fixture fixture;
  Message message = fixture.session.allocate(kib);
  MessageResource resource(message);
  static_cast<void>(resource.allocate(1, 1));
  std::pmr::vector<std::uint64_t> values({4, 5, 6}, &resource);
  CHECK_THROWS_AS(values.resize(kib), std::bad_alloc);
  CHECK(resource.offset_of(values.data()) == 8);
  message.shrink(resource.used());
  CHECK(message.size() == 32);
  CHECK(number_in(message.bytes().last(8)) == 6);
  Message share = message.share();
  CHECK(ERROR_OF(MessageResource(share)).errc() == Errc::read_only);
}
