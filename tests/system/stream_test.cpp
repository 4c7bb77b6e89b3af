// Deep and fast streams, which take the SDK's shortest paths.
#include <sys/resource.h>

#include <random>

#include "support/fixture.hpp"

using namespace testing;

TEST_CASE("a deep stream keeps its order and content however calls and kinds of message are mixed") {
  Fixture stream;
  Session other = Session::open("s");
  Sender out = stream.sender();
  Receiver in = other.receiver("c");
  Region region = stream.session.create_region(4 * kib, nullptr);
  std::minstd_rand random(7);
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  std::uint64_t bytes = 0;
  bool in_order = true;
  std::vector<Message> inbox(100);
  for (int round = 0; round < 40; ++round) {
    const std::size_t size = std::array{8U, 64U, 200U, 5000U}.at(random() % 4);
    std::vector<Message> batch(1 + random() % 1000);
    out.allocate_batch(size, batch);
    const auto any = [&]() -> Message& { return batch[random() % batch.size()]; };
    any() = other.allocate(size);
    for (Message& message : batch) message = numbered(std::move(message), sent++);
    Message& shared = any();
    shared = shared.share();
    Message& joined = any();
    std::array parts{std::move(joined), numbered(region.message(0, 64), 0)};
    joined = Message::join(parts);
    bytes += batch.size() * size + 64;

    const std::size_t singles = random() % batch.size();
    for (Message& message : std::span(batch).first(singles)) out.send(std::move(message));
    out.send_batch(std::span(batch).subspan(singles));
    while (received < sent) {
      in_order = number_of(in.receive().value()) == received++ && in_order;
      if (received == sent || random() % 8 != 0) continue;
      for (const Message& message : std::span(inbox).first(in.receive_batch(inbox).value()))
        in_order = number_of(message) == received++ && in_order;
    }
    CHECK(in.try_receive_batch(inbox, 0s).status() == Status::timeout);
    CHECK(inspect().live_messages == 0);
    region.poll();
  }
  CHECK(in_order);
  const ChannelInfo counts = inspect().channels.at(0);
  CHECK(Numbers{counts.sent_messages, counts.received_messages} == Numbers{sent, sent});
  CHECK(Numbers{counts.sent_bytes, counts.received_bytes} == Numbers{bytes, bytes});
}

TEST_CASE("the messages of batches keep their client for just as long as they last") {
  const Daemon daemon;
  const Link link = GENERATE(Link::ring, Link::zeromq);
  Node::connect().create("s");
  std::vector<Message> allocated(6000);
  std::vector<Message> received(1000);
  {
    Session session = Session::open("s");
    Sender out = session.sender("c", {.link = link});
    Receiver in = session.receiver("c");
    for (int time = 0; time < 2; ++time) out.allocate_batch(64, allocated);
    out.send_batch(std::span(allocated).first(received.size()));
    for (std::size_t count = 0; count < received.size();)
      count += in.receive_batch(std::span(received).subspan(count)).value();
  }
  CHECK(inspect().live_messages == allocated.size());
  allocated.clear();
  received.resize(1);
  CHECK(number_of(numbered(std::move(received[0]), 5)) == 5);
  CHECK(eventually([] { return inspect().client_count == 0; }));
  CHECK(accounts_are_zero());
}

TEST_CASE("a batch that is released by the next receive wakes the sender that waits for its memory") {
  Fixture stream(4 * mib);
  Receiver in = stream.receiver();
  Actor producer({"open", "sender wait=block", "send count=4 size=1MiB"});
  std::vector<Message> batch(4);
  for (std::size_t count = 0; count < batch.size();)
    count += in.receive_batch(std::span(batch).subspan(count)).value();
  producer.start("send size=1MiB");
  REQUIRE(comes_to_wait(WaitReason::memory));
  CHECK(in.receive_batch(batch).value() == 1);
  CHECK(number_of(batch[0]) == 4);
}

TEST_CASE("a busy sender among many idle ones does not keep a slow receiver from a late one") {
  Fixture stream;
  Receiver in = stream.receiver();
  std::vector<Sender> senders(20);
  for (Sender& out : senders) out = stream.sender();
  send_numbers(senders[3], 0, 1000);
  CHECK(receive_numbers(in, 100) == numbers(0, 100));
  send_numbers(senders[1], 5000, 1);
  std::size_t before = 0;
  // A request to the daemon takes longer than a receiver stays with one link.
  for (; number_of(in.receive().value()) != 5000; ++before) inspect();
  CHECK(before <= 64);
  CHECK(receive_numbers(in, 900 - before) == numbers(100 + before, 900 - before));
}

TEST_CASE("a receiver that only passes large messages on does not touch their pages") {
  SKIP_UNLESS(!under_tsan, "TSan has page faults of its own");
  Fixture stream;
  Receiver in = stream.receiver();
  Sender out = stream.sender({}, "d");
  const Actor producer({"open", "sender", "send count=1000 size=128KiB"});
  const auto faults = [] {
    rusage usage{};
    ::getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt;
  };
  out.send(in.receive().value());
  const long before = faults();
  for (int count = 1; count < 1000; ++count) out.send(in.receive().value());
  CHECK(faults() - before < 500);
  Receiver last = stream.receiver({}, "d");
  CHECK(receive_numbers(last, 1000) == numbers(0, 1000));
}
