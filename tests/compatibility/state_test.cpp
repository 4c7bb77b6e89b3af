// state.txt is what the service manager held when the daemon and all its clients were killed. Root made it.
#include <unistd.h>
#include <fstream>

#include <csignal>
#include <map>

#include "releases.hpp"
#include "support/catch.hpp"
#include "support/daemon.hpp"

using namespace testing;

namespace {

DaemonSetup after_each_release() {
  return {.restarts = true,
          .environment = {"KEEPER_LOAD=" + GENERATE(from_range(of_each_release("state.txt")))}};
}

}  // namespace

TEST_CASE("the state that each release saved opens with its session, channels and region") {
  const Daemon daemon(after_each_release());
  REQUIRE(eventually([] { return inspect().client_count == 0; }));
  const SessionInfo session = inspect();
  CHECK((session.is_persistent && session.uid == 0 && session.size_bytes == 16 * mib));
  std::map<std::string, std::uint64_t> queued;
  for (const ChannelInfo& channel : session.channels) queued[channel.name] = channel.queued_messages;
  CHECK(queued == decltype(queued){{"again", 3}, {"blocks", 1}, {"closed", 5}, {"cut", 3}, {"parts", 1}});
  CHECK(session.lost_messages == 1);
  CHECK(session.regions.at(0).name == "card");
}

TEST_CASE("state that has been taken over gets a format that the daemon of 1.0.0 refuses") {
  const Daemon daemon(after_each_release());
  Numbers formats;
  for (const auto& fd :
       std::filesystem::directory_iterator("/proc/" + std::to_string(daemon.pid()) + "/fd")) {
    std::error_code closed;
    if (!read_symlink(fd, closed).string().starts_with("/memfd:snapshot")) continue;
    std::string header(9, ' ');
    std::ifstream(fd.path()).read(header.data(), std::ssize(header));
    if (header.starts_with("index")) formats.push_back(static_cast<std::uint8_t>(header.back()));
  }
  CHECK(formats == Numbers{2});
}

TEST_CASE("the messages that each release had queued arrive whole") {
  SKIP_UNLESS(::geteuid() == 0, "it needs root, whose session that is");
  const Daemon daemon(after_each_release());
  Session session = Session::open("s");
  Status end = Status::ok;

  Receiver in = session.receiver("closed", {.link = Link::ring, .capacity = 8});
  CHECK(receive_to_end(in, end) == numbers(0, 5));
  CHECK(end == Status::end_of_stream);

  in = session.receiver("cut", {.link = Link::zeromq});
  CHECK(receive_to_end(in, end) == numbers(11, 3));
  CHECK(end == Status::peer_lost);

  in = session.receiver("again");
  std::map<std::uint64_t, unsigned> redeliveries;
  while (const Result<Message> message = in.try_receive(patience))
    redeliveries[number_of(*message)] = message->redeliveries();
  CHECK(redeliveries == decltype(redeliveries){{20, 1}, {21, 1}, {22, 0}});

  in = session.receiver("parts");
  Numbers parts;
  for (const Message& part : in.try_receive(patience).value().split()) parts.push_back(number_of(part));
  CHECK(parts == Numbers{30, 31, 31});

  Numbers hints;
  const auto note = [&](std::span<const ReleasedBlock> blocks) { hints.push_back(blocks.front().hint); };
  Region region = session.create_region(64 * kib, note, {.name = "card"});
  CHECK((region.is_resumed() && region.outstanding().size() == 1 && region.poll() == 0));
  in = session.receiver("blocks");
  CHECK(receive_numbers(in, 1) == Numbers{40});
  CHECK(region.poll(patience) == 1);
  CHECK(hints == Numbers{41});

  region.remove();
  CHECK(accounts_are_zero());
}

TEST_CASE("the marks, retained messages and added memory that each release saved are there") {
  SKIP_UNLESS(::geteuid() == 0, "it needs root, whose session that is");
  const DaemonSetup setup = after_each_release();
  if (setup.environment.front().ends_with("/1.0.0/state.txt")) return;  // which had none of them
  const Daemon daemon(setup);
  Session session = Session::open("runs");
  std::map<std::string, std::uint64_t> tags;
  for (const MemoryRange& range : session.memories()) tags[range.name] = range.tag;
  CHECK(tags == decltype(tags){{"", 0}, {"added", 0}, {"kept", 7}});
  Receiver in = session.receiver("calibration");
  CHECK(receive_numbers(in, 1) == Numbers{51});
  in = session.receiver("marked", {.marks = true});
  CHECK(receive_numbers(in, 1) == Numbers{60});
  CHECK((in.try_receive(patience).status() == Status::mark && in.last_mark() == 3));
}

TEST_CASE("the configurations of each release are still accepted") {
  const std::filesystem::path daemon_file = GENERATE(from_range(of_each_release("shmbrokerd.json")));
  const Outcome checked = run({program("shmbrokerd"), "--config", daemon_file, "--check-config"});
  INFO(checked.errors);
  CHECK(checked.status == 0);
  CHECK(run({program("shmtimeframe"), daemon_file.parent_path() / "topology.json", "--hosts"}).status == 0);
  const Daemon daemon;
  const Session device = Session::open("s", {.mq_config = daemon_file.parent_path() / "devices.json"});
  CHECK(device.sub_channels("data") == 2);
}

TEST_CASE("record this release's state", "[.record]") {
  REQUIRE(::geteuid() == 0);
  Daemon daemon({.restarts = true, .environment = {"KEEPER_SAVE=" + of_this_release("state.txt")}});
  Node::connect().create("s", {.size = 16 * mib});
  Session session = Session::open("s");

  Sender out = session.sender("closed", {.link = Link::ring, .capacity = 8});
  send_numbers(out, 0, 5);

  const Actor loser({"open", "sender channel=cut", "send first=10 count=4", "receiver channel=cut", "take"});

  out = session.sender("again", {.link = Link::ring, .redeliver = 1});
  send_numbers(out, 20, 3, 200);
  const Actor holder({"open", "receiver channel=again", "take count=2"});

  out = session.sender("parts", {.link = Link::ring});
  const Message shared = numbered(out.allocate(128), 31);
  std::array parts{numbered(out.allocate(64), 30), shared.share(), shared.share()};
  out.send(Message::join(parts));

  Region region = session.create_region(64 * kib, nullptr, {.name = "card"});
  out = session.sender("blocks", {.link = Link::ring});
  out.send(numbered(region.message(4096, 64, 41), 40));

  Node::connect().create("runs", {.size = mib});
  Session runs = Session::open("runs", {.size = 2 * mib, .segment_name = "added"});
  const Region kept = runs.create_region(4 * kib, nullptr, {.name = "kept", .keep = true, .tag = 7});
  Sender calibration =
      runs.sender("calibration", {.pattern = Pattern::broadcast, .link = Link::ring, .retain = 1});
  send_numbers(calibration, 50, 2);
  Sender marked = runs.sender("marked", {.link = Link::ring, .label = "events"});
  send_numbers(marked, 60, 1);
  marked.mark(3);

  daemon.process().signal(SIGTERM);
  REQUIRE(daemon.process().wait() == 0);
}
