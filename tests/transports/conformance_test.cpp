// What every transport must do, for the patterns that it has.
#include <poll.h>

#include <csignal>
#include <future>
#include <set>

#include "support/wiring.hpp"

using namespace testing;

#define BETWEEN_PROCESSES "shmem/tcp", "zeromq/tcp", "zeromq/ipc", "nanomsg/tcp", "nanomsg/ipc", "ofi/tcp"
#define WITH_ALL_PATTERNS "shmem/tcp", "zeromq/tcp", "nanomsg/tcp"

TEST_CASE("on every transport a stream arrives whole and in order and then ends") {
  WIRE(BETWEEN_PROCESSES);
  const bool sender_binds = GENERATE(true, false);
  Session session =
      open_with({wire.end("pull", sender_binds ? "connect" : "bind", ",rcvBufSize=4", "other name")});
  Receiver in = session.receiver("other name");
  Actor producer({"open", "sender"}, wire.environment("push", sender_binds ? "bind" : "connect"));
  producer.start("send count=2000 size=200\nsend count=10 size=3MiB\nsend count=100\nleave");
  Status end{};
  CHECK(receive_to_end(in, end) == numbers(0, 2110));
  CHECK(end == Status::end_of_stream);
  CHECK(in.try_receive(1ms).status() == Status::timeout);
  CHECK(session.counter(Counter::copies) == 0);
}

TEST_CASE("on every transport messages of any shape arrive as they were sent") {
  WIRE(BETWEEN_PROCESSES, "zeromq/inproc", "nanomsg/inproc");
  Session session = open_with({wire.end("push", "bind", "", "out"), wire.end("pull", "connect", "", "in")});
  Sender out = session.sender("out");
  Receiver in = session.receiver("in");
  for (const std::size_t size : {0UL, 1UL, 33UL, 9000UL, mib + 1}) {
    Message message = out.allocate(size + 5);
    CHECK(reinterpret_cast<std::uintptr_t>(message.bytes().data()) % 64 == 0);
    std::ranges::fill(message.writable(), std::byte{7});
    message.shrink(size);
    out.send(std::move(message));
    Message got = in.try_receive(patience).value();
    CHECK(std::ranges::equal(got.writable(), std::vector(size, std::byte{7})));
  }
  CHECK(session.counter(Counter::copies) == 0);

  for (const char last : {'\x01', '\x02'}) {
    const std::string lookalike =
        "\x89shmbroker\r\n\x1a\x9e\xd7" + std::string(1, last) + std::string(9, '\0');
    Message message = out.allocate(lookalike.size());
    std::memcpy(message.writable().data(), lookalike.data(), lookalike.size());
    out.send(std::move(message));
    CHECK(std::ranges::equal(in.try_receive(patience).value().bytes(), std::as_bytes(std::span(lookalike))));
  }

  const Message shared = numbered(session.allocate(kib), 9);
  std::vector<Message> parts(200);
  for (std::uint64_t number = 0; Message & part : parts) part = numbered(out.allocate(64), number++);
  parts[7] = out.allocate(0);
  parts[9] = shared.share();
  out.send(Message::join(parts));
  out.close();
  parts = in.try_receive(patience).value().share().split();
  REQUIRE(parts.size() == 200);
  CHECK(parts[7].size() == 0);
  CHECK(number_of(parts[9]) + number_of(parts[199]) == 208);
  CHECK(in.try_receive(patience).status() == Status::end_of_stream);
}

TEST_CASE("on every transport a killed or failed sender is not an end of stream") {
  WIRE(BETWEEN_PROCESSES);
  Session session = open_with({wire.end("pull", "bind")});
  Receiver in = session.receiver("c");
  Actor producer({"open", "sender", "send count=5"}, wire.environment("push", "connect"));
  CHECK(receive_numbers(in, 5) == numbers(0, 5));
  producer.kill();
  CHECK(in.try_receive(patience).status() == Status::peer_lost);

  for (const bool fails : {true, false}) {
    Session other = open_with({wire.end("push", "connect")});
    Sender out = other.sender("c");
    send_numbers(out, 5, 1);
    fails ? out.abort() : out.close();
    Status end{};
    CHECK(receive_to_end(in, end) == Numbers{5});
    CHECK(end == (fails ? Status::peer_lost : Status::end_of_stream));
  }
}

TEST_CASE("on every transport back-pressure reaches the sender and loses nothing") {
  WIRE(BETWEEN_PROCESSES);
  Session session = open_with({wire.end("push", "bind", ",sndBufSize=4")});
  Sender out = session.sender("c");
  Actor consumer({"open", "receiver"}, wire.environment("pull", "connect", ",rcvBufSize=4"));
  out.wait_for_receivers(1);
  std::uint64_t sent = 0;
  Message message = numbered(out.allocate(mib), sent);
  while (sent < 200 && out.try_send(message, 200ms) == Status::ok)
    message = numbered(out.allocate(mib), ++sent);
  CHECK(sent < 100);
  CHECK(number_of(message) == sent);

  auto waiter = std::async([&] { return out.try_send(message, patience); });
  session.interrupt();
  CHECK(waiter.get() == Status::interrupted);
  session.resume();
  consumer.start("expect count=" + std::to_string(sent + 1));
  out.send(std::move(message));
  out.drain();
  CHECK(consumer.read_line() == "ok");
}

TEST_CASE("on every transport a sender may leave before its receiver has begun to read") {
  WIRE(BETWEEN_PROCESSES);
  Session session = open_with({wire.end("pull", "bind", ",rcvBufSize=2")});
  Receiver in = session.receiver("c");
  Actor producer({"open", "sender"}, wire.environment("push", "connect", ",sndBufSize=100"));
  producer.start("send count=90 size=1KiB\nleave");
  producer.close_input();
  auto exit = std::async(std::launch::async, [&] { return producer.wait(); });
  exit.wait_for(300ms);  // on some transports it stays until all is taken
  Status end{};
  CHECK(receive_to_end(in, end) == numbers(0, 90));
  CHECK(end == Status::end_of_stream);
  CHECK(exit.get() == 0);
}

TEST_CASE("on every transport several receivers share a stream and each sees its end") {
  WIRE(BETWEEN_PROCESSES);
  Session first = open_with({wire.end("pull", "connect")});
  Session second = open_with({wire.end("pull", "connect")});
  Session session = open_with({wire.end("push", "bind")});
  Sender out = session.sender("c");
  const auto take_all = [](Session& own) {
    Receiver in = own.receiver("c", {.balance = false});  // or one might get all
    Status end{};
    const Numbers got = receive_to_end(in, end);
    return end == Status::end_of_stream ? got : Numbers();
  };
  auto one = std::async(std::launch::async, take_all, std::ref(first));
  auto two = std::async(std::launch::async, take_all, std::ref(second));
  out.wait_for_receivers(2);
  send_numbers(out, 0, 1000);
  out.close();
  Numbers all = one.get();
  CHECK((!all.empty() && all.size() < 1000));
  std::ranges::copy(two.get(), std::back_inserter(all));
  std::ranges::sort(all);
  CHECK(all == numbers(0, 1000));
}

TEST_CASE("on every transport a stream of several senders ends with the last") {
  WIRE("shmem/tcp", "zeromq/tcp", "nanomsg/tcp", "ofi/tcp");
  Session session = open_with({wire.end("pull", "bind", ",senders=2")});
  Receiver in = session.receiver("c");
  Actor({"open", "sender", "send", "leave"}, wire.environment("push", "connect")).kill();
  CHECK(receive_numbers(in, 1) == Numbers{0});
  CHECK(in.try_receive(100ms).status() == Status::timeout);
  Actor({"open", "sender", "send first=1", "leave"}, wire.environment("push", "connect")).kill();
  Status end{};
  CHECK(receive_to_end(in, end) == Numbers{1});
  CHECK(end == Status::end_of_stream);
}

TEST_CASE("on every transport a descriptor and a Poller lose no wake-up") {
  WIRE("shmem/tcp", "zeromq/tcp", "nanomsg/tcp", "ofi/tcp");
  Session session = open_with({wire.end("pull", "bind")});
  Receiver in = session.receiver("c");
  Poller poller;
  GENERATE(true, false) ? poller.add(in, 1) : poller.add(in.fd(), POLLIN, 1);
  Actor producer({"open", "sender"}, wire.environment("push", "connect"));
  const auto next = [&] {
    for (std::uint64_t tag = 0;;) {
      if (Result<Message> message = in.try_receive(0s); message.status() != Status::timeout) return message;
      REQUIRE(poller.try_wait({&tag, 1}, patience));
    }
  };
  for (std::uint64_t number = 0; number < 200; ++number) {
    if (number % 2 == 0) producer.start("send count=2");
    REQUIRE(number_of(next().value()) == number);
  }
  producer.signal(SIGKILL);
  CHECK(next().status() == Status::peer_lost);
}

TEST_CASE("on every transport a pair goes both ways") {
  WIRE("shmem/tcp", "zeromq/tcp", "nanomsg/tcp", "ofi/tcp");
  Session session = open_with({wire.end("pair", "bind")});
  Sender out = session.sender("c");
  Receiver in = session.receiver("c");
  Actor echo({"open", "receiver", "sender"}, wire.environment("pair", "connect"));
  echo.start("forward count=500");
  auto sending = std::async(std::launch::async, [&] { send_numbers(out, 0, 500); });
  CHECK(receive_numbers(in, 500) == numbers(0, 500));
  sending.get();
  out.close();  // while its peer lives: nng 1.5 can leak what it is given just as a pair's connection breaks
}

TEST_CASE("on every transport the sender of a pair takes no wake-up from its receiver") {
  WIRE("shmem/tcp", "zeromq/tcp", "nanomsg/tcp", "ofi/tcp");
  Session session = open_with({wire.end("pair", "bind")});
  Sender out = session.sender("c");
  Receiver in = session.receiver("c");
  Actor peer({"open", "sender"}, wire.environment("pair", "connect"));
  pollfd readable{in.fd(), POLLIN, 0};
  for (std::uint64_t number = 0; number < 50; ++number) {
    REQUIRE(in.try_receive(0s).status() == Status::timeout);
    peer.start("send");
    for (int look = 0; look < 200; ++look) static_cast<void>(out.receivers());
    Result<Message> message = Status::timeout;
    while (!message) {
      REQUIRE(::poll(&readable, 1, static_cast<int>(patience / 1ms)) == 1);
      message = in.try_receive(0s);
    }
    CHECK(number_of(*message) == number);
  }
  out.close();  // as above
}

TEST_CASE("on every transport that has one a broadcast reaches all and ends") {
  WIRE(WITH_ALL_PATTERNS, "zeromq/inproc");
  Session session = open_with({wire.end("pub", "bind", "", "out"), wire.end("sub", "connect", "", "in")});
  struct alignas(32) Sample {
    std::uint64_t number;
  };
  Producer<Sample> out(session, "out");
  std::array consumers{Consumer<Sample>(session, "in"), Consumer<Sample>(session, "in")};
  out.wait_for_receivers(2);
  for (std::uint64_t number = 0; number < 50; ++number) out.send(Sample{number});
  out.close();
  for (Consumer<Sample>& in : consumers) {
    for (std::uint64_t number = 0; number < 50; ++number)
      REQUIRE(in.try_receive(patience).value()->number == number);
    CHECK(in.try_receive(patience).status() == Status::end_of_stream);
  }
}

TEST_CASE("on every transport that has them requests get their replies or an error") {
  WIRE(WITH_ALL_PATTERNS);
  Session session = open_with({wire.end("req", "connect")});
  Sender out = session.sender("c");
  Actor worker({"open", "receiver"}, wire.environment("rep", "bind"));
  Actor rival({"open", "sender"}, wire.environment("req", "connect"));
  const auto ask = [&](std::uint64_t number, Timeout timeout) {
    Message message = numbered(out.allocate(64), number);
    return out.try_request(message, timeout);
  };
  out.wait_for_receivers(1);
  CHECK(ask(5000, 20ms).status() == Status::timeout);
  worker.start("serve count=1000000");
  rival.start("request count=100");
  for (std::uint64_t number = 1000; number < 1100; ++number)
    REQUIRE(number_of(ask(number, patience).value()) == number + 1);
  CHECK(rival.read_line() == "ok");
  worker.stop();
  auto outcome = std::async([&] { return ask(1, patience).status(); });
  worker.kill();
  CHECK(outcome.get() == Status::peer_lost);
}

TEST_CASE("every network transport names the channel when its address is taken or nobody answers") {
  WIRE("zeromq/tcp", "zeromq/ipc", "nanomsg/tcp", "nanomsg/ipc", "ofi/tcp");
  Session session = open_with(
      {wire.end("push", "connect", ",connectTimeout=50", "out"), wire.end("pull", "bind", "", "in")});
  Sender out = session.sender("out");
  Message message = numbered(out.allocate(64), 1);
  const Error silence = ERROR_OF(out.send(std::move(message)));
  CHECK(silence.errc() == Errc::unreachable);
  CHECK_HAS(silence.what(), "channel \"out\": no " + wire.transport +
                                " peer of a matching type has answered at " + wire.address());

  Receiver in = session.receiver("in");
  const Error taken = ERROR_OF(session.receiver("in"));
  CHECK(taken.errc() == Errc::in_use);
  CHECK_HAS(taken.what(), "channel \"in\": cannot bind " + wire.address());
  REQUIRE(eventually([&] { return out.receivers() == 1; }));
  out.send(std::move(message));
  CHECK(receive_numbers(in, 1) == Numbers{1});
}

TEST_CASE("every network transport refuses a message past the limit") {
  WIRE("zeromq/tcp", "nanomsg/tcp", "ofi/tcp");
  Session session = open_with({wire.end("pull", "bind", ",maxMessageSize=1MiB"),
                               wire.end("push", "connect", ",maxMessageSize=2MiB,linger=0", "out")});
  Receiver in = session.receiver("c");
  Sender out = session.sender("out");
  CHECK_HAS(ERROR_OF(out.allocate(3 * mib)).what(), "maxMessageSize is 2 MiB");
  CHECK(ERROR_OF(out.send(session.allocate(3 * mib))).errc() == Errc::too_large);
  send_numbers(out, 0, 1, mib);
  CHECK(receive_numbers(in, 1) == Numbers{0});
  std::array parts{out.allocate(600 * kib), out.allocate(600 * kib)};
  out.send(Message::join(parts));
  CHECK_HAS(ERROR_OF(in.try_receive(patience)).what(), "maxMessageSize is 1048576");
}

TEST_CASE("what comes from a network goes on in shared memory with a copy only where one is needed") {
  WIRE("zeromq/tcp", "nanomsg/tcp", "ofi/tcp");
  const Daemon daemon;
  {
    Session session =
        open_with({wire.end("pull", "bind"), wire.end("push", "connect", "", "out"), "name=shared"});
    Receiver in = session.receiver("c");
    Sender out = session.sender("out");
    Sender onward = session.sender("shared");
    Actor consumer({"open", "receiver channel=shared"});
    Region region = session.create_region(mib, nullptr);
    out.send(numbered(region.message(0, mib), 0));
    CHECK(region.poll(patience) == 1);
    const std::uint64_t before = session.counter(Counter::copies);
    CHECK(before == (wire.transport == "nanomsg" ? 1 : 0));
    onward.send(in.try_receive(patience).value());
    consumer.tell("expect");
    CHECK(session.counter(Counter::copies) - before == (wire.transport == "ofi" ? 0 : 1));
  }
  CHECK(Node::connect().sessions().empty());
}

TEST_CASE("sub-channels on different transports work as one or each alone") {
  const Wire near("shmem/tcp");
  const Port port;
  const TempFolder folder;
  const bool broadcast = GENERATE(true, false);
  const auto device = [&](const std::string& name, const std::string& type, const std::string& method) {
    return R"({"name": ")" + name + R"(", "type": ")" + type + R"(", "method": ")" + method +
           R"(", "endMarker": true, "sockets": [{"address": ")" + near.address() +
           R"("}, {"transport": "zeromq", "address": ")" + port.address() + R"("}]})";
  };
  write_file(folder / "mq.json", R"({"fairMQOptions": {"devices": [{"id": "d", "channels": [)" +
                                     device("out", broadcast ? "pub" : "push", "bind") + "," +
                                     device("in", broadcast ? "sub" : "pull", "connect") + "]}]}}");
  Session session = Session::open("s", {.mq_config = folder / "mq.json"});
  CHECK(session.sub_channels("in") == 2);
  CHECK_HAS(ERROR_OF(session.receiver("in", {.sub_channel = 2})).what(), "no sub-channel 2");
  Sender out = session.sender("out");
  const bool as_one = GENERATE(true, false);
  std::vector<Receiver> receivers(as_one ? 1 : 2);
  for (std::size_t index = 0; index < receivers.size(); ++index)
    receivers[index] = session.receiver("in", {.sub_channel = as_one ? std::nullopt : std::optional(index)});
  out.wait_for_receivers(2);
  send_numbers(out, 0, 20);
  out.close();
  Numbers all;
  for (Receiver& in : receivers) {
    Status end{};
    const Numbers got = receive_to_end(in, end);
    CHECK(got.size() == (broadcast ? 40 : 20) / receivers.size());
    CHECK(end == Status::end_of_stream);
    all.insert(all.end(), got.begin(), got.end());
  }
  CHECK(std::set(all.begin(), all.end()).size() == 20);
}

TEST_CASE("a subscriber that binds is subscribed before its first call") {
  WIRE("shmem/tcp", "zeromq/tcp", "zeromq/ipc", "zeromq/inproc", "nanomsg/tcp");
  Session session = open_with({wire.end("sub", "bind", "", "in"), wire.end("pub", "connect", "", "out")});
  Receiver in = session.receiver("in");
  Sender out = session.sender("out");
  REQUIRE(out.try_wait_for_receivers(1, patience) == Status::ok);
  send_numbers(out, 0, 10);
  CHECK(receive_numbers(in, 10) == numbers(0, 10));
}
