// What every transport must do so that no loss is silent.
#include <csignal>
#include <future>

#include "support/wiring.hpp"

using namespace testing;

#define ON_A_NETWORK "zeromq/tcp", "zeromq/ipc", "nanomsg/tcp", "nanomsg/ipc", "ofi/tcp"

namespace {

struct Types {
  std::string sender;
  std::string receiver;
};

/// Sends until the channel has been full for a while, and gives the count.
std::uint64_t fill_channel(Sender& out) {
  for (std::uint64_t sent = 0;; ++sent) {
    Message message = numbered(out.allocate(mib), sent);
    if (out.try_send(message, 300ms) != Status::ok) return sent;
  }
}

}  // namespace

TEST_CASE("on every transport and type finish is ok when the receiver gets all") {
  WIRE("shmem/tcp", ON_A_NETWORK);
  const Types types = GENERATE(Types{"push", "pull"}, Types{"pair", "pair"}, Types{"pub", "sub"});
  const bool binds = GENERATE(true, false);
  INFO(types.sender + (binds ? " binds" : " connects"));
  if (types.sender == "pub" && wire.transport == "ofi") return;  // it has no such type
  // With no marker, the receiver leaves as soon as it has the last message.
  Session session = open_with({wire.end(types.sender, binds ? "bind" : "connect", ",endMarker=false")});
  Sender out = session.sender("c");
  Actor consumer({"open", "receiver"},
                 wire.environment(types.receiver, binds ? "connect" : "bind", ",endMarker=false"));
  consumer.start("expect count=50\nleave");
  out.wait_for_receivers(1);
  send_numbers(out, 0, 50);
  CHECK(out.finish(patience) == Status::ok);
  CHECK(out.undelivered() == 0);
  CHECK(out.explain_loss().empty());
  CHECK(consumer.read_line() == "ok");
  CHECK(ERROR_OF(out.finish(0s)).errc() == Errc::closed);
}

TEST_CASE("on every network finish counts what a stopped or killed receiver has not taken") {
  WIRE(ON_A_NETWORK);
  const Types types = GENERATE(Types{"push", "pull"}, Types{"pair", "pair"});
  const bool is_killed = GENERATE(true, false);
  INFO(types.sender + (is_killed ? ", killed" : ", stopped"));
  const std::string method = is_killed == (wire.scheme == "tcp") ? "bind" : "connect";
  Session session = open_with({wire.end(types.sender, method, ",sndBufSize=4,endMarker=false")});
  Sender out = session.sender("c");
  Actor consumer({"open", "receiver"},
                 wire.environment(types.receiver, method == "bind" ? "connect" : "bind", ",endMarker=false"));
  out.wait_for_receivers(1);
  consumer.stop();
  const std::uint64_t sent = fill_channel(out);
  if (is_killed) consumer.kill();
  CHECK(out.finish(is_killed ? Timeout(patience) : 50ms) ==
        (is_killed ? Status::peer_lost : Status::timeout));
  CHECK(out.undelivered() >= (wire.transport == "ofi" ? sent : 1));
  CHECK(out.undelivered() <= sent);
  CHECK_HAS(out.explain_loss(), "channel \"c\": ");
  CHECK(ERROR_OF(out.allocate(1)).errc() == Errc::closed);
  out.close();
  CHECK(out.undelivered() != 0);
}

TEST_CASE("on every network a sender that closes right after it has connected loses nothing") {
  WIRE("zeromq/ipc", "zeromq/tcp", "nanomsg/tcp", "ofi/tcp");
  Session session = open_with({wire.end("pull", "bind", ",endMarker=false")});
  Receiver in = session.receiver("c");
  const std::uint64_t count = wire.transport == "zeromq" ? 100 : 5;
  Actor producer({"open"}, wire.environment("push", "connect", ",endMarker=false"));
  for (std::uint64_t number = 0; number < count; ++number) {
    producer.start("sender\nsend\nfinish");
    Result<Message> message = in.try_receive(patience);
    if (message.status() == Status::end_of_stream) message = in.try_receive(patience);  // ofi marks every end
    CHECK(number_of(message.value()) == number);
    for (int reply = 0; reply < 3; ++reply) CHECK(producer.read_line() == "ok");
  }
}

TEST_CASE("a zeromq pair that closes waits for its first peer, or counts what it had") {
  WIRE("zeromq/tcp", "zeromq/ipc");
  Session session = open_with({wire.end("pair", "connect"), wire.end("pair", "bind", "", "in")});
  Sender hasty = session.sender("c");
  send_numbers(hasty, 0, 3);
  CHECK(hasty.finish(10ms) == Status::timeout);
  CHECK(hasty.undelivered() == 3);

  Sender out = session.sender("c");
  send_numbers(out, 3, 5);
  auto closing = std::async(std::launch::async, [&] { out.close(); });
  CHECK(closing.wait_for(1300ms) == std::future_status::timeout);
  Receiver in = session.receiver("in");
  CHECK(receive_numbers(in, 5) == numbers(3, 5));
  closing.get();
  CHECK(out.undelivered() == 0);
}

TEST_CASE("on every network the messages of a pair's restarted peer arrive behind the unread ones") {
  WIRE(ON_A_NETWORK, "zeromq/inproc");
  const std::string plain = ",endMarker=false";
  Session session = open_with({wire.end("pair", "bind", plain)});
  Receiver in = session.receiver("c");
  const auto send_from = [&](std::uint64_t first) {
    Session own = open_with({wire.end("pair", "connect", plain)});
    Sender out = own.sender("c");
    send_numbers(out, first, 5);
    return out.finish(patience);
  };
  CHECK(send_from(0) == Status::ok);
  auto second = std::async(std::launch::async, send_from, 5);
  second.wait_for(300ms);  // on some transports it stays until the first one's messages are read
  Numbers got;
  while (got.size() < 10) {
    const Result<Message> message = in.try_receive(patience);
    REQUIRE(message.status() != Status::timeout);
    if (message) got.push_back(number_of(*message));
  }
  // Over inproc the two take turns, and each keeps its own order.
  if (wire.scheme == "inproc")
    std::ranges::stable_partition(got, [](std::uint64_t number) { return number < 5; });
  CHECK(got == numbers(0, 10));
  CHECK(second.get() == Status::ok);
}

TEST_CASE("on every network a second peer of a pair is told, and the first goes on") {
  WIRE(ON_A_NETWORK, "zeromq/inproc");
  Session session = open_with({wire.end("pair", "bind")});
  Receiver in = session.receiver("c");
  Session rightful = open_with({wire.end("pair", "connect")});
  Sender out = rightful.sender("c");
  send_numbers(out, 0, 1);
  CHECK(receive_numbers(in, 1) == Numbers{0});

  Session mistaken = open_with({wire.end("pair", "connect", ",connectTimeout=300,linger=0")});
  const Error error = error_of([&] {
    Sender stray = mistaken.sender("c");
    send_numbers(stray, 7, 1);
    stray.drain();
  });
  CHECK(error.errc() == (wire.scheme == "inproc" ? Errc::in_use : Errc::unreachable));
  CHECK_HAS(error.what(), "already");
  send_numbers(out, 1, 1);
  CHECK(out.finish(patience) == Status::ok);
  Status end{};
  CHECK(receive_to_end(in, end) == Numbers{1});
  CHECK(end == Status::end_of_stream);
}

TEST_CASE("zeromq counts what was on its way to a killed peer, in libzmq or in the kernel") {
  const Wire wire("zeromq/tcp");
  const Types types = GENERATE(Types{"push", "pull"}, Types{"pair", "pair"}, Types{"pub", "sub"});
  const bool fills = GENERATE(true, false);
  INFO(types.sender + (fills ? ", full" : ", a few"));
  Session session = open_with({wire.end(types.sender, "bind", ",sndBufSize=20,endMarker=false")});
  Sender out = session.sender("c");
  Actor consumer({"open", "receiver"},
                 wire.environment(types.receiver, "connect", ",endMarker=false,rcvKernelSize=4096"));
  out.wait_for_receivers(1);
  consumer.stop();
  fills ? static_cast<void>(fill_channel(out)) : send_numbers(out, 0, 10, 4000);
  consumer.kill();
  REQUIRE(eventually([&] { return out.receivers() == 0; }));
  CHECK(out.finish(patience) == Status::peer_lost);
  CHECK(out.undelivered() != 0);
}

TEST_CASE("a lossless pub counts what it sent to nobody, and a lossy one owes nothing") {
  const Wire wire("zeromq/tcp");
  const bool lossy = GENERATE(false, true);
  Session session = open_with({wire.end("pub", "bind", lossy ? ",lossy=true" : "")});
  Sender out = session.sender("c");
  send_numbers(out, 0, 4);
  CHECK(out.undelivered() == (lossy ? 0 : 4));
  CHECK(out.finish(patience) == (lossy ? Status::ok : Status::peer_lost));
  CHECK(out.undelivered() == (lossy ? 0 : 4));
}

TEST_CASE("nanomsg refuses a message of 4 GiB, which stays the caller's") {
  WIRE("nanomsg/tcp");
  Session session = open_with({wire.end("push", "bind", ",maxMessageSize=8GiB")});
  Sender out = session.sender("c");
  CHECK(ERROR_OF(out.allocate(4 * gib)).errc() == Errc::too_large);
  const Message piece = session.allocate(mib);
  std::vector<Message> parts(4096);
  for (Message& part : parts) part = piece.share();
  Message message = Message::join(parts);
  CHECK_HAS(ERROR_OF(out.try_send(message, 0s)).what(), "under 4 GiB");
  CHECK(message.part_count() == 4096);
}

TEST_CASE("on every network shmctl sampler fails when its last messages are not taken") {
  WIRE("zeromq/tcp", "nanomsg/tcp", "ofi/tcp");
  Actor consumer({"open", "receiver"}, wire.environment("pull", "bind", ",rcvBufSize=1"));
  const Outcome sampler = run({program("shmctl"), "sampler", "s", "c", "--count", "60", "--channel-config",
                               wire.end("push", "connect", ",linger=100")});
  CHECK(sampler.status == 1);
  CHECK_HAS(sampler.errors, "messages were not delivered");
}
