// The zeromq transport against plain libzmq sockets, and shmctl over a network.
#include <zmq.h>

#include <future>

#include "support/wiring.hpp"

using namespace testing;

namespace {

class PlainSocket {
 public:
  PlainSocket(int type, const Port& port) : socket_(zmq_socket(context_, type)) {
    const int milliseconds = 60000;
    zmq_setsockopt(socket_, ZMQ_RCVTIMEO, &milliseconds, sizeof milliseconds);
    zmq_setsockopt(socket_, ZMQ_SUBSCRIBE, "", 0);
    REQUIRE(zmq_connect(socket_, port.address().c_str()) == 0);
  }
  PlainSocket(const PlainSocket&) = delete;
  PlainSocket& operator=(const PlainSocket&) = delete;
  ~PlainSocket() {
    zmq_close(socket_);
    zmq_ctx_term(context_);
  }

  void send(const Words& frames) {
    for (const std::string& frame : frames)
      zmq_send(socket_, frame.data(), frame.size(), &frame == &frames.back() ? 0 : ZMQ_SNDMORE);
  }
  Words receive(int flags = 0) {
    Words frames;
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    for (bool more = true; more && zmq_msg_recv(&frame, socket_, flags) >= 0;
         more = zmq_msg_more(&frame) != 0)
      frames.emplace_back(static_cast<const char*>(zmq_msg_data(&frame)), zmq_msg_size(&frame));
    zmq_msg_close(&frame);
    return frames;
  }

 private:
  void* context_ = zmq_ctx_new();
  void* socket_;
};

std::string plain(const std::string& type, const Port& port) {
  return "name=c,transport=zeromq,method=bind,type=" + type + ",address=" + port.address();
}

Words shmctl(Words words) {
  words.insert(words.begin(), program("shmctl"));
  return words;
}

}  // namespace

TEST_CASE("plain ZeroMQ sockets get the frames and nothing else") {
  const Wire wire("zeromq/tcp");
  const auto [type, peer_type] =
      GENERATE(std::pair("push", ZMQ_PULL), std::pair("pub", ZMQ_SUB), std::pair("pair", ZMQ_PAIR));
  Session session = open_with({plain(type, wire.port)});
  Sender out = session.sender("c");
  PlainSocket peer(peer_type, wire.port);
  out.wait_for_receivers(1);
  out.send(message_of(session, {"one"}));
  out.send(message_of(session, {"head", "", "tail"}));
  out.close();
  CHECK(peer.receive() == Words{"one"});
  CHECK(peer.receive() == Words{"head", "", "tail"});
  CHECK(peer.receive(ZMQ_DONTWAIT).empty());
  CHECK(session.counter(Counter::copies) == 0);
}

TEST_CASE("frames of a plain ZeroMQ socket are messages and its leaving ends nothing") {
  const Wire wire("zeromq/tcp");
  Session session = open_with({plain("pull", wire.port)});
  Receiver in = session.receiver("c");
  PlainSocket(ZMQ_PUSH, wire.port).send({"a", "bc"});
  CHECK(words_of(in.try_receive(patience).value()) == Words{"a", "bc"});
  CHECK(in.try_receive(100ms).status() == Status::timeout);
}

TEST_CASE("plain ZeroMQ sockets make and serve requests") {
  const Wire wire("zeromq/tcp");
  const Port other;
  Session worker = open_with({plain("rep", wire.port)});
  Receiver in = worker.receiver("c");
  PlainSocket requester(ZMQ_REQ, wire.port);
  requester.send({"x", "y"});
  CHECK(in.reply(in.try_receive(patience).value()));
  CHECK(requester.receive() == Words{"x", "y"});

  Session client = open_with({plain("req", other)});
  Sender out = client.sender("c");
  PlainSocket server(ZMQ_REP, other);
  auto reply = std::async(std::launch::async,
                          [&] { return words_of(out.request(message_of(client, {"ask"})).value()); });
  CHECK(server.receive() == Words{"ask"});
  server.send({"answer"});
  CHECK(reply.get() == Words{"answer"});
}

TEST_CASE("shmctl exchanges data with plain ZeroMQ sockets and needs no daemon") {
  const Wire wire("zeromq/tcp");
  {
    PlainSocket peer(ZMQ_PULL, wire.port);
    CHECK(
        run(shmctl({"send", "s", "c", "--chunk", "3", "--channel-config", plain("push", wire.port)}), "abcde")
            .status == 0);
    CHECK(peer.receive() == Words{"abc"});
    CHECK(peer.receive() == Words{"de"});
  }
  Process recv(shmctl({"recv", "s", "c", "--count", "1", "--channel-config", plain("pull", wire.port)}));
  PlainSocket(ZMQ_PUSH, wire.port).send({"ab", "c"});
  CHECK(recv.read_all() == "abc");
  CHECK(recv.wait() == 0);
  CHECK_HAS(run(shmctl({"recv", "s", "typo", "--channel-config", plain("pull", wire.port)})).errors,
            "has no channel \"typo\"");
}

TEST_CASE("a bridge passes on a stream and how it ended") {
  WIRE("zeromq/tcp", "nanomsg/tcp", "ofi/tcp");
  const Daemon daemon;
  Process bridge(
      shmctl({"bridge", "s", "c", "shared", "--keep-going", "--channel-config", wire.end("pull", "bind")}));
  Session session = Session::open("s");
  Receiver in = session.receiver("shared");
  for (const bool killed : {true, false}) {
    Actor producer({"open", "sender", "frames count=20 parts=3"}, wire.environment("push", "connect"));
    CHECK(receive_numbers(in, 20) == numbers(0, 20));
    producer.start(killed ? "exit" : "leave");
    CHECK(in.try_receive(patience).status() == (killed ? Status::peer_lost : Status::end_of_stream));
  }
}

TEST_CASE("a bridge and a send fail when their receiver dies with a part of the stream") {
  WIRE("zeromq/tcp", "nanomsg/tcp", "ofi/tcp");
  const Daemon daemon;
  const bool bridges = GENERATE(true, false);
  const std::string end = wire.end("push", "bind", ",maxMessageSize=64");
  Process process(shmctl(bridges ? Words{"bridge", "s", "shared", "c", "--channel-config", end}
                                 : Words{"send", "s", "c", "--channel-config", end}));
  Session session = Session::open("s");
  Sender out = session.sender("shared");
  const auto feed = [&] { bridges ? send_numbers(out, 0, 1) : process.write(std::string(65, 'x')); };
  Actor consumer({"open", "receiver"}, wire.environment("pull", "connect"));
  feed();
  consumer.tell("take");
  consumer.kill();
  const Actor next({"open", "receiver"}, wire.environment("pull", "connect"));
  feed();
  out.close();
  process.close_input();
  CHECK(process.wait() == 1);
  CHECK_HAS(process.errors(), "channel \"c\": a receiver died");
}

TEST_CASE("a lossy subscriber learns at the end how many it missed") {
  WIRE("zeromq/tcp", "nanomsg/tcp");
  Session session =
      open_with({wire.end("pub", "bind", ",lossy=true", "out"), wire.end("sub", "connect", ",lossy=true")});
  Sender out = session.sender("out");
  send_numbers(out, 0, 3);
  Receiver in = session.receiver("c");
  out.wait_for_receivers(1);
  send_numbers(out, 3, 2);
  out.close();
  Status end{};
  CHECK(receive_to_end(in, end) == numbers(3, 2));
  CHECK(in.missed() == 3);
}

TEST_CASE("an end marker at one end alone is an error and not data") {
  const Wire wire("zeromq/tcp");
  Session session = open_with({plain("pull", wire.port), wire.end("push", "connect", "", "out")});
  Receiver in = session.receiver("c");
  session.sender("out").close();
  CHECK_HAS(ERROR_OF(in.try_receive(patience)).what(), "set endMarker=true here too");
}
