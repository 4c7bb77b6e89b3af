#include <csignal>

#include "support/catch.hpp"
#include "support/daemon.hpp"

using namespace testing;

namespace {

Words shmctl(const std::string& command, Words options) {
  options.insert(options.begin(), {program("shmctl"), command, "s", "c"});
  return options;
}

double figure(const std::string& json, const std::string& name) {
  return std::stod(json.substr(json.find('"' + name + "\":") + name.size() + 3));
}

}  // namespace

TEST_CASE("a sink counts what a sampler sends") {
  const Daemon daemon;
  const std::string link = name_of(GENERATE(Link::ring, Link::zeromq));
  const std::string mode = GENERATE("--same-msg", "--fill", "--broadcast");
  Process sampler(shmctl("sampler", {"--link", link, "--msg-size", "3k", "--count", "5000", "--json", mode}));
  REQUIRE(eventually([] { return !Node::connect().sessions().empty() && !inspect().channels.empty(); }));
  const Outcome sink = run(shmctl("sink", {"--json"}));
  CHECK(sink.status == 0);
  for (const std::string& report : {sink.output, sampler.read_all()}) {
    CHECK(figure(report, "messages") == 5000);
    CHECK(figure(report, "bytes") == 5000 * 3 * kib);
  }
  CHECK(figure(sink.output, "out_of_sequence") == 0);
  CHECK(sampler.wait() == 0);
}

TEST_CASE("a sampler keeps to its rate and can send one buffer for all") {
  const Daemon daemon;
  Receiver in = Session::open("s").receiver("c");
  const Outcome sampler =
      run(shmctl("sampler", {"--msg-rate", "200", "--count", "21", "--same-msg", "--json"}));
  CHECK(figure(sampler.output, "seconds") >= 0.1);
  const Message first = in.receive().value();
  for (int count = 1; count < 21; ++count) CHECK(in.receive().value().bytes().data() == first.bytes().data());
  CHECK(in.receive().status() == Status::end_of_stream);
}

TEST_CASE("a sampler and a sink follow a configuration to another transport") {
  const Daemon daemon;
  const std::string socket =
      R"(", "address": "ipc://)" + daemon.folder / "data" + R"(", "endMarker": true}]}]})";
  write_file(
      daemon.folder / "mq.json",
      R"({"fairMQOptions": {"devices": [{"id": "a", "channels": [{"name": "c", "sockets": [{"type": "push", "method": "connect)" +
          socket +
          R"(, {"id": "b", "channels": [{"name": "c", "sockets": [{"type": "pull", "method": "bind)" +
          socket + "]}}");
  Process sink(
      shmctl("sink", {"--mq-config", daemon.folder / "mq.json", "--id", "b", "--transport", "zeromq"}));
  CHECK(run(shmctl("sampler", {"--mq-config", daemon.folder / "mq.json", "--id", "a", "--transport", "zeromq",
                               "--count", "30"}))
            .status == 0);
  CHECK_HAS(sink.read_all(), "in all 30 messages and 30 MiB: ");
  CHECK(sink.wait() == 0);
}

TEST_CASE("a sink tells a sampler that was stopped from one that died, and counts gaps") {
  const Daemon daemon;
  Process sink(shmctl("sink", {}));
  const int signal = GENERATE(SIGINT, SIGKILL);
  Process sampler(shmctl("sampler", {"--msg-size", "64", "--msg-rate", "1000"}));
  CHECK_HAS(sampler.read_line(), "messages/s");
  Actor({"open", "sender", "send first=1000000", "close"}).kill();
  sampler.signal(signal);
  CHECK((sampler.wait() == 0) == (signal == SIGINT));
  CHECK_HAS(sink.read_all(), "out of sequence");
  CHECK(sink.wait() == (signal == SIGINT ? 0 : 1));
  if (signal == SIGKILL) CHECK_HAS(sink.errors(), "peer_lost");
}

TEST_CASE("a sampler that is stopped still delivers what it has counted over a network") {
  const Daemon daemon;
  const std::string channel =
      "name=c,transport=zeromq,endMarker=true,address=ipc://" + daemon.folder / "data";
  Process sink(shmctl("sink", {"--json", "--channel-config", channel + ",type=pull,method=bind"}));
  Process sampler(shmctl("sampler", {"--channel-config", channel + ",type=push,method=connect"}));
  CHECK_HAS(sampler.read_line(), "messages/s");
  sampler.signal(SIGINT);
  const auto received = static_cast<std::uint64_t>(figure(sink.read_all(), "messages"));
  CHECK_HAS(sampler.read_all(), "in all " + std::to_string(received) + " messages");
  CHECK(sink.wait() == 0);
}

TEST_CASE("a sampler refuses what it cannot do before it waits") {
  const Daemon daemon;
  for (const Words& wrong : {Words{"--msg-rate", "nan"},
                             {"--msg-rate", "-1"},
                             {"--msg-size", "0"},
                             {"--seconds", "0"},
                             {"--fill", "--same-msg"}}) {
    const Outcome outcome = run(shmctl("sampler", wrong));
    CHECK(outcome.status == 2);
    CHECK_HAS(outcome.errors, wrong[0]);
  }
  CHECK_HAS(run(shmctl("sampler", {"--size", "1M", "--msg-size", "2M"})).errors, "raise its size");
}
