// Configurations as people write them, good and bad.
#include "support/wiring.hpp"

using namespace testing;

namespace {

constexpr std::string_view fairmq_file = R"({
  "fairMQOptions": {
    "devices": [
      { "id": "sampler1",  // as FairMQ's examples have it
        "channels": [{ "name": "data1", "type": "push", "method": "bind", "sndBufSize": "7", "rateLogging": 0, "link": "ring",
                       "sockets": [{ "address": "tcp://*:5555", "rcvBufSize": 1000, "sndKernelSize": "0", "linger": 500, "autoBind": true },] }] },
      { "key": "sink",
        "channel": { "name": "data2", "socket": { "type": "PULL", "method": "connect", "address": " tcp://localhost:5555", "transport": "default" } } }
    ]
  }
})";

std::string with_crlf(std::string_view text) {
  std::string out;
  for (const char letter : text) out += letter == '\n' ? "\r\n" : std::string(1, letter);
  return out;
}

std::string as_utf16(std::string_view text) {
  std::string out = "\xff\xfe";
  for (const char letter : text) out += {letter, '\0'};
  return out;
}

}  // namespace

TEST_CASE("a FairMQ file makes sockets meet in shared memory by their address") {
  const Daemon daemon;
  const std::string file = daemon.folder / "mq.json";
  write_file(file, GENERATE(std::string(fairmq_file), "\xef\xbb\xbf" + with_crlf(fairmq_file),
                            as_utf16(with_crlf(fairmq_file))));
  Session sampler = Session::open("s", {.mq_config = file, .id = "sampler1"});
  Sender out = sampler.sender("data1");
  Actor sink({"open", "receiver channel=data2"}, {"SHMBROKER_MQ_CONFIG=" + file, "SHMBROKER_ID=sink"});
  send_numbers(out, 0, 3);
  sink.tell("expect count=3");
  const ChannelInfo channel = inspect().channels.at(0);
  CHECK(std::tuple(channel.name, channel.capacity, channel.link) ==
        std::tuple("tcp://*:5555", 7, Link::ring));
  CHECK(accounts_are_zero());
}

TEST_CASE("explicit options and the existing channel go before the configuration") {
  const Daemon daemon;
  Session session = open_with({"name=a,sndBufSize=5,rcvBufSize=6,link=ring", "b, sndBufSize = 5"});
  const Sender first = session.sender("a");
  const Receiver second = session.receiver("a");
  const Sender third = session.sender("b", {.capacity = 9});
  CHECK(inspect().channels.at(0).capacity == 5);
  CHECK(inspect().channels.at(1).capacity == 9);
}

TEST_CASE("a configuration's `senders` and `redeliver` yield to the channel's, and else become them") {
  const Daemon daemon;
  Session plain = Session::open("s");
  Session configured = open_with({"a,senders=3,redeliver=3", "b,senders=3,redeliver=3"});
  const Sender first = plain.sender("a", {.senders = 2, .redeliver = 2});
  const Receiver yields = configured.receiver("a");
  const Receiver sets = configured.receiver("b");
  CHECK_HAS(ERROR_OF(plain.sender("a", {.senders = 3})).what(), "senders");
  CHECK_HAS(ERROR_OF(plain.sender("b", {.senders = 2})).what(), "senders");
  CHECK_HAS(ERROR_OF(plain.sender("b", {.redeliver = 2})).what(), "redeliver");
}

TEST_CASE("the default transport applies to channels that name none") {
  const Wire wire("zeromq/tcp");
  const std::string end = "name=c,method=bind,address=" + wire.address();
  Session session = Session::open("s", {.channel_config = {{end}}, .transport = Transport::zeromq});
  CHECK(session.sender("c").transport() == Transport::zeromq);
  CHECK_HAS(ERROR_OF(session.sender("d")).what(), "channel \"d\": the configuration does not name it");
  CHECK(ERROR_OF(Session::open("s", {.connect_timeout = 0s,
                                     .channel_config = {{end + ",transport=shmem"}},
                                     .transport = Transport::zeromq}))
            .errc() == Errc::no_daemon);
  CHECK_HAS(Actor({}, {"SHMBROKER_TRANSPORT=zmq"}).ask("open"), "$SHMBROKER_TRANSPORT: \"zmq\" is unknown");
}

TEST_CASE("a faulty file is an error that says where and what") {
  const TempFolder folder;
  const auto error_for = [&](const std::string& text, const std::optional<std::string>& id = {}) {
    write_file(folder / "mq.json", text);
    return std::string(
        ERROR_OF(Session::open("s", {.socket = folder / "none", .mq_config = folder / "mq.json", .id = id}))
            .what());
  };
  const auto channel = [&](const std::string& fields) {
    return error_for(R"({"fairMQOptions": {"devices": [{"id": "d", "channels": [{"name": "c", )" + fields +
                     "}]}]}}");
  };
  CHECK_HAS(channel(R"("sockets": [{}, {"method": "bnd"}])"),
            R"(mq.json": channel "c": socket 1: "method": "bnd" is unknown; did you mean "bind"?)");
  CHECK_HAS(channel(R"("type": "dealer")"),
            R"(channel "c": "type": shmbroker has no dealer sockets; use req)");
  CHECK_HAS(channel(R"("type": "ROUTER")"), "shmbroker has no router sockets");
  CHECK_HAS(channel(R"("sndBufSize": "1,000")"), "give a whole number");
  CHECK_HAS(channel(R"("sndBufSize": 1.5)"), "give a whole number");
  CHECK_HAS(channel(R"("address": ["a"])"), "give one value");
  CHECK_HAS(channel(R"("sockets": [3])"), "write an object");
  CHECK_HAS(channel(R"("type": "push", "type": "pull")"), "given twice");
  CHECK_HAS(channel(R"("type": push)"), "not valid JSON");
  CHECK_HAS(error_for(std::string(fairmq_file)), R"(several devices; give one of "sampler1", "sink")");
  CHECK_HAS(error_for(std::string(fairmq_file), "sampler"), R"(no device "sampler")");
  for (const char* text : {"", "[]", "{}", R"({"fairMQOptions": 1})", R"({"FairMQOptions": {}})"})
    CHECK_HAS(error_for(text), "mq.json\": ");
  CHECK_HAS(ERROR_OF(Session::open("s", {.mq_config = folder / "none"})).what(), "No such file");
  CHECK_HAS(ERROR_OF(Session::open("s", {.mq_config = "/dev/zero"})).what(), "larger than 16 MiB");
  CHECK_HAS(ERROR_OF(open_with({"type=push"})).what(), "it has no name");
  CHECK_HAS(ERROR_OF(open_with({"name=c,push"})).what(), "\"push\" has no value");
}

TEST_CASE("an impossible combination is an error that names the channel and the cause") {
  const Daemon daemon;
  const Port port;
  const auto refusal = [&](const std::string& fields, const ChannelOptions& options = {}) {
    std::string text = ERROR_OF(open_with({"name=c," + fields}).sender("c", options)).what();
    CHECK_HAS(text, R"(session "s": channel "c": )");
    return text;
  };
  const std::string place = ",method=bind,address=" + port.address();
  CHECK_HAS(refusal("type=pull"), "its type is pull, which cannot send; make it push");
  CHECK_HAS(refusal("type=push", {.pattern = Pattern::broadcast}), "make it pub");
  CHECK_HAS(refusal("transport=zeromq,method=bind"), "it has no address");
  CHECK_HAS(refusal("transport=zeromq,address=" + port.address()), "it has no method");
  CHECK_HAS(refusal("transport=zeromq,method=bind,address=127.0.0.1:5"), "is not tcp://HOST:PORT");
  CHECK_HAS(refusal("transport=zeromq,method=bind,address=tcp://*:99999"), "no port from 1 to 65535");
  CHECK_HAS(refusal("transport=zeromq,method=bind,address=ipc:///no/such/folder"),
            "cannot bind ipc:///no/such/folder");
  CHECK_HAS(refusal("transport=zeromq,redeliver=1" + place), "only shmem redelivers");
  CHECK_HAS(refusal("transport=ofi,type=pub" + place), "ofi has no type pub");
  CHECK_HAS(refusal("transport=ofi,method=bind,address=ipc://x"), "ofi has no ipc:// addresses");
  CHECK_HAS(refusal("method=connect,address=tcp://192.0.2.1:5555"), "shmem cannot reach");

  Actor lacking({"open"}, {"SHMBROKER_PLUGIN_PATH=" + daemon.folder / "none",
                           "SHMBROKER_CHANNEL_CONFIG=name=c,transport=nanomsg" + place});
  CHECK_HAS(lacking.ask("sender"),
            R"(unavailable: session "s": channel "c": cannot load the plugin of the transport nanomsg)");
}
