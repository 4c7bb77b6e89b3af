// The conformance suite of the queue pattern. Every test runs on both links.
#include <poll.h>

#include <csignal>
#include <thread>

#include "support/fixture.hpp"

using namespace testing;

TEST_CASE("a stream between processes arrives whole and in order in every wait mode") {
  Fixture queue;
  const Wait wait = GENERATE(Wait::spin, Wait::block, Wait::adaptive);
  const Framing framing = GENERATE(Framing::to_wake, Framing::every_handle);
  const bool frames_all = queue.link == Link::zeromq && framing == Framing::every_handle;
  Receiver in = queue.receiver({.capacity = 256, .wait = wait, .framing = framing});
  Actor producer({"open", wait == Wait::block ? "sender wait=block" : "sender"});
  // Until its socket is connected, a link carries any number through its journal.
  REQUIRE(eventually([&] {
    producer.tell("send first=0");
    return number_of(in.receive().value()) == 0 &&
           (!frames_all || queue.session.counter(Counter::zeromq_handles) > 0);
  }));
  producer.start("send count=20000 size=200");
  producer.start("close");
  Status end{};
  CHECK(receive_to_end(in, end) == numbers(1, 20000));
  CHECK(end == Status::end_of_stream);
  const std::uint64_t framed = queue.session.counter(Counter::zeromq_handles);
  if (frames_all) CHECK(framed > 0);
  if (!frames_all && (queue.link == Link::ring || wait == Wait::spin)) CHECK(framed == 0);
}

TEST_CASE("by default a handle comes over ZeroMQ when it wakes its receiver, and only then") {
  const Daemon daemon;
  Session session = Session::open("s");
  Receiver in = session.receiver("c");
  Sender out = session.sender("c");
  pollfd readable{in.fd(), POLLIN, 0};
  const auto framed_of_burst = [&] {
    const std::uint64_t before = session.counter(Counter::zeromq_handles);
    while (::poll(&readable, 1, 0) != 0) REQUIRE(in.try_receive(0s).status() == Status::timeout);
    send_numbers(out, 0, 100);
    REQUIRE(::poll(&readable, 1, -1) == 1);
    CHECK(receive_numbers(in, 100) == numbers(0, 100));
    return session.counter(Counter::zeromq_handles) - before;
  };
  REQUIRE(eventually([&] { return framed_of_burst() != 0; }));
  for (int burst = 0; burst < 20; ++burst) CHECK(framed_of_burst() == 1);

  const std::uint64_t before = session.counter(Counter::zeromq_handles);
  send_numbers(out, 0, 100);
  CHECK(receive_numbers(in, 100) == numbers(0, 100));
  CHECK(session.counter(Counter::zeromq_handles) == before);
}

TEST_CASE("a receiver that is far behind notices an interrupt and a new sender at once") {
  Fixture queue;
  Receiver in = queue.receiver();
  Sender out = queue.sender();
  send_numbers(out, 0, 500);
  CHECK(receive_numbers(in, 50) == numbers(0, 50));
  queue.session.interrupt();
  CHECK(in.receive().status() == Status::interrupted);
  queue.session.resume();
  CHECK(receive_numbers(in, 50) == numbers(50, 50));
  Sender other = queue.sender();
  send_numbers(other, 1000, 1);
  Numbers rest = receive_numbers(in, 401);
  CHECK(std::ranges::find(rest, 1000) - rest.begin() <= 64);
  std::erase(rest, 1000);
  CHECK(rest == numbers(100, 400));
}

TEST_CASE("the counts of traffic outlast the endpoints that made it") {
  Fixture queue;
  Receiver in = queue.receiver();
  Actor({"open", "sender", "send count=3 size=100", "close"}).kill();
  Sender out = queue.sender();
  send_numbers(out, 3, 2, 50);
  receive_numbers(in, 1);
  const SessionInfo info = inspect();
  CHECK(info.channels.at(0).sent_messages == 5);
  CHECK(info.channels.at(0).sent_bytes == 400);
  CHECK(info.channels.at(0).received_messages == 1);
  CHECK(std::ranges::find(info.endpoints, false, &EndpointInfo::is_sender)->queued_messages == 4);
  CHECK(std::ranges::find(info.endpoints, true, &EndpointInfo::is_sender)->bytes == 100);
  receive_numbers(in, 4);
}

TEST_CASE("messages of every size are aligned and are never copied") {
  Fixture queue;
  Sender out = queue.sender();
  Receiver in = queue.receiver();
  for (const std::size_t size : {0UL, 1UL, 63UL, 64UL, 65UL, 1025UL, 4097UL, mib + 1, 17 * mib + 3}) {
    Message message = out.allocate(size);
    const std::byte* written = message.writable().data();
    std::ranges::fill(message.writable(), std::byte{0x5a});
    out.send(std::move(message));
    const Message got = in.receive().value();
    CHECK(got.size() == size);
    CHECK(got.bytes().data() == written);
    CHECK(reinterpret_cast<std::uintptr_t>(written) % 64 == 0);
    CHECK((size == 0 || got.bytes().back() == std::byte{0x5a}));
  }
}

TEST_CASE("a received message is forwarded by another process without a copy") {
  Fixture queue;
  Sender out = queue.sender();
  Receiver in = queue.session.receiver("d", {.link = queue.link});
  Actor stage({"open", "receiver", "sender channel=d"});
  Message message = numbered(out.allocate(mib), 5);
  const std::byte* written = message.bytes().data();
  out.send(std::move(message));
  stage.tell("forward");
  stage.kill();
  Message got = in.receive().value();
  CHECK(got.bytes().data() == written);
  CHECK(number_of(got) == 5);
  CHECK(got.is_writable());
}

TEST_CASE("shrink trims a message and refuses to grow it") {
  Fixture queue;
  Sender out = queue.sender();
  Receiver in = queue.receiver();
  Message message = out.allocate(mib);
  CHECK(ERROR_OF(message.shrink(mib + 1)).errc() == Errc::invalid_argument);
  message.shrink(10);
  CHECK(inspect().used_bytes == 10);
  out.send(std::move(message));
  CHECK(in.receive()->size() == 10);
}

TEST_CASE("several senders and receivers share a queue with no loss or duplicate") {
  Fixture queue;
  constexpr std::uint64_t each = 5000;
  std::vector<Receiver> receivers(3);
  const bool balance = GENERATE(false, true);
  for (Receiver& in : receivers) in = queue.receiver({.capacity = 16, .senders = 2, .balance = balance});
  Actor first({"open", "sender"});
  Actor second({"open", "sender"});
  first.start("send count=5000\nclose");
  second.start("send count=5000 first=5000\nclose");
  std::vector<Numbers> got(3);
  std::vector<Status> ends(3);
  {
    std::vector<std::jthread> threads;
    for (std::size_t i = 0; i < 3; ++i)
      threads.emplace_back([&, i] { got[i] = receive_to_end(receivers[i], ends[i]); });
  }
  Numbers all;
  for (Numbers& share : got) {
    std::ranges::stable_partition(share, [](std::uint64_t number) { return number < each; });
    if (!balance) CHECK((!share.empty() && std::ranges::is_sorted(share)));
    all.insert(all.end(), share.begin(), share.end());
  }
  std::ranges::sort(all);
  CHECK(all == numbers(0, 2 * each));
  CHECK(ends == std::vector(3, Status::end_of_stream));
}

TEST_CASE("a full channel holds the sender back and leaves it the message") {
  Fixture queue;
  Sender out = queue.sender({.capacity = 5});
  send_numbers(out, 0, 5);
  Message extra = numbered(out.allocate(64), 5);
  CHECK(out.try_send(extra, 0ms) == Status::timeout);
  CHECK(out.try_send(extra, 5ms) == Status::timeout);
  CHECK(number_of(extra) == 5);
  CHECK(inspect().channels.at(0).queued_messages == 5);
  CHECK(out.try_drain(4, 0ms) == Status::timeout);

  Actor consumer({"open", "receiver"});
  consumer.start("expect count=6");
  CHECK(out.try_send(extra, patience) == Status::ok);
  CHECK(!extra);
  out.drain();
  CHECK(consumer.read_line() == "ok");
}

TEST_CASE("one message taken wakes a sender that sleeps on a full channel") {
  Fixture queue;
  Receiver in = queue.receiver({.capacity = 3});
  Actor producer({"open", "sender wait=block"});
  producer.start("send count=4");
  REQUIRE(comes_to_wait(WaitReason::room));
  CHECK(receive_numbers(in, 1) == numbers(0, 1));
  CHECK(producer.read_line() == "ok");
  CHECK(receive_numbers(in, 3) == numbers(1, 3));
}

TEST_CASE("a time-out lasts at least as long as it says") {
  Fixture queue;
  const Wait wait = GENERATE(Wait::spin, Wait::block, Wait::adaptive);
  Receiver in = queue.session.receiver("c", {.link = queue.link, .wait = wait});
  const auto start = os::Clock::now();
  CHECK(in.try_receive(20ms).status() == Status::timeout);
  CHECK(os::Clock::now() - start >= 20ms);
  CHECK(in.try_receive(-1s).status() == Status::timeout);
  CHECK(ERROR_OF(in.try_receive(0s).value()).errc() == Errc::timeout);

  Sender out = queue.session.sender("c");
  CHECK(out.try_wait_for_receivers(2, 1ms) == Status::timeout);
  CHECK(out.try_wait_for_receivers(1, 0ms) == Status::ok);
  for (std::uint64_t number = 0; number < 200; ++number) {
    out.send(numbered(out.try_allocate(64, 0s).value(), number));
    CHECK(number_of(in.try_receive(number == 0 ? Timeout(std::chrono::hours::max()) : 0s).value()) == number);
  }
}

TEST_CASE("batches larger than the channel arrive in order") {
  Fixture queue;
  Receiver in = queue.receiver({.capacity = 100});
  std::jthread producer([out = queue.sender()]() mutable {
    std::vector<Message> batch(300);
    for (std::uint64_t number = 0; number < 6000; out.send_batch(batch)) {
      out.allocate_batch(100, batch);
      for (Message& message : batch) message = numbered(std::move(message), number++);
    }
    out.close();
  });
  Numbers got;
  std::vector<Message> batch(7);
  while (const Result<std::size_t> count = in.receive_batch(batch)) {
    for (const Message& message : std::span(batch).first(*count)) got.push_back(number_of(message));
  }
  CHECK(got == numbers(0, 6000));
  CHECK(ERROR_OF(in.receive_batch({})).errc() == Errc::invalid_argument);
}

TEST_CASE("a batch that times out leaves the unsent messages with the caller") {
  Fixture queue;
  Sender out = queue.sender({.capacity = 3});
  std::vector<Message> batch(5);
  out.allocate_batch(64, batch);
  CHECK(out.try_send_batch(batch, 1ms) == Status::timeout);
  CHECK(std::ranges::count(batch, true, [](const Message& message) { return static_cast<bool>(message); }) ==
        2);
  CHECK(ERROR_OF(out.send_batch(batch)).errc() == Errc::invalid_argument);
  CHECK(queue.receiver().receive_batch(batch).value() == 3);
}

TEST_CASE("the end of a stream is reported once and the next stream follows") {
  Fixture queue;
  Receiver in = queue.receiver();
  Status end{};
  for (std::uint64_t count : {3U, 0U, 2U}) {
    {
      Sender out = queue.sender();
      send_numbers(out, 0, count);
    }
    CHECK(receive_to_end(in, end) == numbers(0, count));
    CHECK(end == Status::end_of_stream);
    CHECK(in.try_receive(2ms).status() == Status::timeout);
    CHECK(queue.receiver().try_receive(0ms).status() == Status::timeout);
  }
}

TEST_CASE("a receiver that comes after the sender has closed gets the stream and its end") {
  Fixture queue;
  const std::uint64_t count = GENERATE(0U, 10U);
  Sender out = queue.sender();
  send_numbers(out, 0, count);
  out.close();
  CHECK(ERROR_OF(out.allocate(1)).errc() == Errc::closed);
  Receiver in = queue.receiver();
  Status end{};
  CHECK(receive_to_end(in, end) == numbers(0, count));
  CHECK(end == Status::end_of_stream);
  in.close();
  CHECK(inspect().channels.empty());
}

TEST_CASE("a stream does not end before its senders have come and every queue is drained") {
  Fixture queue;
  Sender out = queue.sender();
  Receiver in = queue.session.receiver("c", {.senders = 2});
  Receiver other = queue.receiver({.balance = false});
  out.close();
  CHECK(inspect().channels.at(0).senders == 0);
  CHECK(in.try_receive(2ms).status() == Status::timeout);
  out = queue.sender();
  send_numbers(out, 0, 2);
  out.close();
  CHECK(receive_numbers(in, 1).size() == 1);
  CHECK(inspect().channels.at(0).queued_messages == 1);
  CHECK(in.try_receive(2ms).status() == Status::timeout);
  CHECK(receive_numbers(other, 1).size() == 1);
  CHECK(in.receive().status() == Status::end_of_stream);
  CHECK(other.receive().status() == Status::end_of_stream);
}

TEST_CASE("a sender that is destroyed by an exception gives peer_lost") {
  Fixture queue;
  Receiver in = queue.receiver();
  CHECK_THROWS([&] {
    Sender out = queue.sender();
    send_numbers(out, 0, 3);
    throw std::runtime_error("cut off");
  }());
  Status end{};
  CHECK(receive_to_end(in, end) == numbers(0, 3));
  CHECK(end == Status::peer_lost);
  queue.sender().close();
  CHECK(in.receive().status() == Status::end_of_stream);
}

TEST_CASE("a sole replacement receiver gets in order what several left behind") {
  Fixture queue;
  Sender out = queue.sender();
  {
    const std::array<Receiver, 3> idle{queue.receiver(), queue.receiver(), queue.receiver()};
    send_numbers(out, 0, 50);
  }
  send_numbers(out, 50, 50);
  Receiver in = queue.receiver();
  send_numbers(out, 100, 50);
  CHECK(receive_numbers(in, 150) == numbers(0, 150));
  out.drain();
  CHECK(out.lost_receivers() == 0);
}

TEST_CASE("interrupt ends every wait until the session is resumed") {
  Fixture queue;
  const Wait wait = GENERATE(Wait::spin, Wait::block);
  Receiver in = queue.session.receiver("d", {.link = queue.link, .wait = wait});
  Sender out = queue.session.sender("c", {.link = queue.link, .capacity = 1, .wait = wait});
  send_numbers(out, 0, 1);
  Status received{};
  Errc sent{};
  {
    const std::jthread receiving([&] { received = in.receive().status(); });
    const std::jthread sending([&] { sent = ERROR_OF(send_numbers(out, 1, 1)).errc(); });
    CHECK((comes_to_wait(WaitReason::message) && comes_to_wait(WaitReason::room)));
    static Session* target = nullptr;
    target = &queue.session;
    static_cast<void>(std::signal(SIGUSR1, [](int) { target->interrupt(); }));
    static_cast<void>(std::raise(SIGUSR1));
    target = nullptr;
  }
  CHECK(received == Status::interrupted);
  CHECK(sent == Errc::interrupted);
  CHECK(ERROR_OF(out.allocate(1)).errc() == Errc::interrupted);
  CHECK(queue.session.try_allocate(1, 1s).status() == Status::interrupted);
  queue.session.resume();
  CHECK(in.try_receive(1ms).status() == Status::timeout);
  CHECK(number_of(queue.receiver().receive().value()) == 0);
}

TEST_CASE("the descriptor of a receiver is readable until nothing is left") {
  Fixture queue;
  Receiver in = queue.receiver({.capacity = 8});
  const auto is_readable = [&](auto wait) {
    return os::poll_until(in.fd(), POLLIN, os::Clock::now() + wait) != 0;
  };
  Actor producer({"open", "sender"});
  producer.start("send count=3000\nclose");
  Numbers got;
  for (Status status{}; status != Status::end_of_stream;) {
    REQUIRE(is_readable(patience));
    const Result<Message> message = in.try_receive(0s);
    status = message.status();
    if (message) got.push_back(number_of(*message));
  }
  CHECK(got == numbers(0, 3000));
  CHECK(eventually([&] { return in.try_receive(0s).status() == Status::timeout && !is_readable(5ms); }));
}

TEST_CASE("a client lasts until its last object is destroyed in any order") {
  const Daemon daemon;
  const Link link = GENERATE(Link::ring, Link::zeromq);
  Session session = Session::open("s");
  Sender out = session.sender("c", {.link = link});
  Receiver in = session.receiver("c");
  session = Session();
  send_numbers(out, 0, 100);
  CHECK(receive_numbers(in, 99) == numbers(0, 99));
  Message last = in.receive().value();
  out.close();
  in.close();
  CHECK(inspect().clients.at(0).held_messages == 1);
  CHECK(number_of(last) == 99);
  std::jthread([message = std::move(last)]() mutable { message.reset(); }).join();
  CHECK(Node::connect().sessions().empty());
}

TEST_CASE("options that conflict with a channel are refused with both values") {
  Fixture queue;
  const Sender out = queue.sender({.capacity = 10});
  const Error link =
      ERROR_OF(queue.session.receiver("c", {.link = queue.link == Link::ring ? Link::zeromq : Link::ring}));
  CHECK(link.code() == Errc::conflict);
  for (const char* part : {"ring", "zeromq", "channel \"c\""}) CHECK_HAS(link.what(), part);
  CHECK_HAS(ERROR_OF(queue.receiver({.capacity = 20})).what(),
            "capacity 20 conflicts with the channel's capacity 10");
  CHECK(ERROR_OF(queue.session.sender("d", {.capacity = 0})).errc() == Errc::invalid_argument);
  CHECK(ERROR_OF(queue.session.sender("d", {.capacity = 1ULL << 40U})).errc() == Errc::invalid_argument);
  CHECK(ERROR_OF(queue.session.sender("")).errc() == Errc::invalid_argument);
  const Receiver in = queue.session.receiver("c");
  const SessionInfo info = inspect();
  CHECK(info.channels.size() == 1);
  CHECK(info.channels.at(0).link == queue.link);
}

TEST_CASE("a message crosses to another client of its session as it is and to another session by a copy") {
  Fixture queue;
  Sender out = queue.sender();
  Receiver in = queue.receiver();
  out.send(numbered(Session::open("s").allocate(64), 1));
  CHECK(inspect().client_count == 1);
  CHECK(queue.session.counter(Counter::copies) == 0);
  out.send(numbered(Session::open("other").allocate(64), 2));
  std::array parts{numbered(Session::open("other").allocate(128), 3), numbered(out.allocate(64), 4)};
  const std::byte* own = parts[1].bytes().data();
  out.send(Message::join(parts));
  CHECK(queue.session.counter(Counter::copies) == 2);
  CHECK(queue.session.counter(Counter::copied_bytes) == 192);
  CHECK(receive_numbers(in, 2) == Numbers{1, 2});
  CHECK(in.receive().value().split().at(1).bytes().data() == own);
  CHECK(ERROR_OF(out.send(Message())).errc() == Errc::invalid_argument);
}

TEST_CASE("threads share a Session and release each other's messages") {
  Fixture queue;
  constexpr std::uint64_t each = 2000;
  Receiver in = queue.session.receiver("c", {.link = queue.link, .capacity = 32, .senders = 3});
  std::vector<std::jthread> threads;
  for (std::uint64_t thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&, thread] {
      Sender out = queue.session.sender("c");
      for (const std::uint64_t number : numbers(thread * each, each))
        out.send(numbered(queue.session.allocate(8 + number % 500), number));
    });
  }
  Status end{};
  Numbers got = receive_to_end(in, end);
  std::ranges::sort(got);
  CHECK(got == numbers(0, 3 * each));
}
