// Files and strings that were written for FairMQ.
#include <mutex>

#include "support/wiring.hpp"

using namespace testing;

namespace {

/// What a session logs, from any thread.
class Logged {
 public:
  Session open(SessionOptions options) {
    options.on_log = [this](std::string_view line) {
      const std::lock_guard lock(mutex_);
      lines_.emplace_back(line);
    };
    return Session::open("s", options);
  }
  Session open_strings(const Words& channels) { return open({.channel_config = channels}); }

  Words lines() {
    const std::lock_guard lock(mutex_);
    return lines_;
  }
  bool has(const std::string& part) {
    return std::ranges::any_of(lines(),
                               [&](const std::string& line) { return line.find(part) != std::string::npos; });
  }

 private:
  std::mutex mutex_;
  Words lines_;
};

}  // namespace

TEST_CASE("notes in a file are ignored at every level, and a key that is nearly known gets one warning") {
  const Daemon daemon;
  write_file(daemon.folder / "mq.json",
             R"({"_comment": "a", "_comment": "b", "author": {"id": [1, {}]}, "fairMQOptions": {
    "comment": ["x"], "devices": [{"id": "d", "property": {"a": 1}, "property": {"b": 2}, "chanels": [], "channels": [
      {"name": "c", "note": null, "_type": "pub", "sockets": [
        {"name": "first", "type": "push", "sndBufsize": 5, "description": {}}, {"sndBufsize": 6, "tpye": "push"}]}]}]}})");
  Logged log;
  Session session = log.open({.mq_config = daemon.folder / "mq.json"});
  CHECK(session.sub_channels("c") == 2);
  REQUIRE(log.lines().size() == 3);
  CHECK_HAS(log.lines()[0], R"(mq.json": the unknown key "chanels" is ignored; did you mean "channels"?)");
  CHECK_HAS(log.lines()[1],
            R"(channel "c": socket 0: the unknown key "sndBufsize" is ignored; did you mean "sndBufSize"?)");
  CHECK_HAS(log.lines()[2], R"(did you mean "type"?)");

  Actor actor({"open"}, {"SHMBROKER_CHANNEL_CONFIG=name=c,adress=ipc://x,colour=red"});
  CHECK(actor.errors() ==
        "shmbroker: warning: the channel configuration \"name=c,adress=ipc://x,colour=red\": the unknown key "
        "\"adress\" is ignored; did you mean \"address\"?\n");
}

TEST_CASE("a string's name may stand before a colon, and a blank may part two channels") {
  const Daemon daemon;
  const Session session =
      open_with({"a:type=push,address=tcp://*:1,address=tcp://*:2", "b:name=b,type=pull", "c:d,type=pull",
                 "name=e,type=push name=f,type=pull", "type=push, name=g"});
  CHECK(session.sub_channels("a") == 2);
  for (const char* name : {"b", "c:d", "e", "f", "g"}) CHECK(session.sub_channels(name) == 1);
  CHECK_HAS(ERROR_OF(open_with({"a:name=b"})).what(), "two names");
  CHECK_HAS(ERROR_OF(open_with({"name=a type=push"})).what(), "write commas");
  CHECK_HAS(ERROR_OF(open_with({"name=a,address=tcp://a:1;tcp://b:2"})).what(), "address with no key");
  const Session parted = open_with({"a:type=push  b:type=pull\tname=c d,type=pull"});
  CHECK((parted.sub_channels("a") == 1 && parted.sub_channels("b") == 1 && parted.sub_channels("c d") == 1));
}

TEST_CASE("numSockets gives that many sub-channels, and the whole channel still has each message once") {
  WIRE("shmem/tcp", "zeromq/tcp");
  Session session = open_with(
      {wire.end("pub", "bind", ",numSockets=3", "out"), wire.end("sub", "connect", ",numSockets=3", "in")});
  CHECK(session.sub_channels("in") == 3);
  Sender out = session.sender("out");
  Receiver whole = session.receiver("in");
  Receiver last = session.receiver("in", {.sub_channel = 2});
  out.wait_for_receivers(2);
  send_numbers(out, 0, 3);
  out.close();
  Status end = Status::ok;
  CHECK(receive_to_end(whole, end) == numbers(0, 3));
  CHECK(receive_to_end(last, end) == numbers(0, 3));
  CHECK_HAS(ERROR_OF(open_with({"c:numSockets=1e9"})).what(),
            "\"numSockets\": it is \"1e9\"; give a whole number");
}

TEST_CASE("sndTimeoutMs and rcvTimeoutMs end the calls that take no time-out, and lose nothing") {
  WIRE("shmem/tcp", "zeromq/tcp", "nanomsg/tcp", "ofi/tcp");
  Session session = open_with({wire.end("push", "bind", ",sndTimeoutMs=20,sndBufSize=1,linger=0", "out"),
                               wire.end("pull", "connect", ",rcvTimeoutMs=20", "in")});
  Sender out = session.sender("out");
  Message message;
  const Error error = error_of([&] {
    for (int left = 10; left > 0; --left) out.send(std::move(message = out.allocate(8)));
  });
  CHECK(error.errc() == Errc::timeout);
  CHECK_HAS(error.what(), "sndTimeoutMs");
  CHECK(message.size() == 8);
  Consumer<std::uint64_t> in(session, "in");
  Status status = Status::ok;
  while (status == Status::ok) status = in.receive().status();
  CHECK(status == Status::timeout);
}

TEST_CASE("rateLogging reports what passes each end") {
  WIRE("shmem/tcp", "zeromq/tcp");
  Logged log;
  Session session = log.open_strings({wire.end("push", "bind", ",rateLogging=1", "out"),
                                      wire.end("pull", "connect", ",rateLogging=1", "in")});
  Sender out = session.sender("out");
  Receiver in = session.receiver("in");
  const auto has_rate = [&](const std::string& verb) {
    return std::ranges::any_of(log.lines(), [&](const std::string& line) {
      const std::size_t at = line.find(verb);
      return at != std::string::npos && std::stoi(line.substr(at + verb.size())) > 0 &&
             line.ends_with("iB/s");
    });
  };
  CHECK(eventually([&] {
    send_numbers(out, 0, 1, 64 * kib);
    receive_numbers(in, 1);
    return has_rate(": sends ") && has_rate(": receives ");
  }));
}

TEST_CASE("an end that names no transport says what to set when its peer is on zeromq") {
  const Wire wire(GENERATE("zeromq/tcp", "zeromq/ipc"));
  const Daemon daemon;
  const std::string unnamed = "name=c,address=" + wire.address();
  Logged log;
  SECTION("at once if the peer listens") {
    Session theirs = open_with({wire.end("push", "bind")});
    const Sender out = theirs.sender("c");
    const Receiver in = log.open_strings({unnamed + ",type=pull,method=connect"}).receiver("c");
    REQUIRE(log.lines().size() == 1);
    CHECK_HAS(log.lines()[0], "a socket of a network transport listens at " + wire.address());
    CHECK_HAS(log.lines()[0], "set transport=zeromq");
  }
  SECTION("after a wait if the peer connects, which is told too") {
    Receiver in = log.open_strings({unnamed + ",type=pull,method=bind,connectTimeout=0"}).receiver("c");
    Session theirs = open_with({wire.end("push", "connect", ",connectTimeout=0")});
    CHECK_HAS(ERROR_OF(theirs.sender("c").wait_for_receivers(1)).what(), "needs transport=zeromq too");
    for (int round = 0; round < 2; ++round) CHECK(in.try_receive(1ms).status() == Status::timeout);
    REQUIRE(log.lines().size() == 1);
    CHECK_HAS(log.lines()[0], "no peer has come");
  }
  SECTION("and is silent if both are on shmem") {
    Session session = log.open_strings({unnamed + ",connectTimeout=0"});
    Receiver in = session.receiver("c");
    Sender out = session.sender("c");
    out.wait_for_receivers(1);
    CHECK(in.try_receive(1ms).status() == Status::timeout);
    CHECK(out.try_wait_for_receivers(2, 1ms) == Status::timeout);
    CHECK(log.lines().empty());
  }
}
