// Clients that die, stop or fork.
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "support/catch.hpp"
#include "support/daemon.hpp"

using namespace testing;

namespace {

Link each_link() { return GENERATE(Link::ring, Link::zeromq); }

}  // namespace

TEST_CASE("what a sender sent arrives after it exits or is killed") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 64 * mib});
  Receiver in = session.receiver("c", {.link = each_link()});
  const bool killed = GENERATE(true, false);
  Actor producer({"open", "sender", "send count=100", "allocate count=3"});
  if (killed) producer.signal(SIGKILL);
  producer.close_input();
  producer.wait();
  Status end{};
  CHECK(receive_to_end(in, end) == numbers(0, 100));
  CHECK(end == (killed ? Status::peer_lost : Status::end_of_stream));
  CHECK(accounts_are_zero());
}

TEST_CASE("a client that exits or aborts or execs returns or delivers all its messages") {
  const Daemon daemon;
  const Link link = each_link();
  Session session = Session::open("s", {.size = 64 * mib});
  Sender out = session.sender("c", {.link = link});
  Receiver in = session.receiver("d", {.link = link});
  Actor victim(
      {"open name=victim", "receiver", "sender channel=d", "allocate count=2 size=1MiB", "send count=6"});
  send_numbers(out, 0, 10, kib);
  victim.tell("take count=3");
  const Message kept = in.receive().value();

  victim.start(GENERATE("exit", "abort", "exec"));
  CHECK_HAS(daemon.log_line("\"victim\""),
            "died: reclaimed 2 MiB; messages: 2 unsent, 5 sent and to be delivered, 7 queued for it and "
            "passed on, 0 redelivered, 3 lost");
  Status end{};
  CHECK(receive_to_end(in, end) == numbers(1, 5));
  CHECK(end == Status::peer_lost);
  Receiver heir = session.receiver("c");
  CHECK(receive_numbers(heir, 7) == numbers(3, 7));
  CHECK(out.lost_receivers() == 1);
  CHECK(numbered(session.allocate(32 * mib), 0).size() == 32 * mib);
  CHECK(number_of(kept) == 0);
  CHECK(inspect().live_messages == 1);
  CHECK(inspect().lost_messages == 3);
}

TEST_CASE("another receiver takes over when the one behind a full channel is killed") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 64 * mib});
  Actor stuck({"open", "receiver capacity=4 link=" + name_of(each_link())});
  Actor producer({"open", "sender"});
  producer.start("send count=50\nclose");
  REQUIRE(comes_to_wait(WaitReason::room));
  const bool present = GENERATE(true, false);
  Receiver in;
  if (present) in = session.receiver("c");
  stuck.kill();
  if (!present) in = session.receiver("c");
  Status end{};
  Numbers got = receive_to_end(in, end);
  if (present) std::ranges::sort(got);
  CHECK(got == numbers(0, 50));
  CHECK(end == Status::end_of_stream);
  CHECK(accounts_are_zero());
}

TEST_CASE("a death wakes an allocation that waits for the memory it held") {
  const Daemon daemon;
  Actor holder({"open size=8MiB", "allocate count=8 size=1MiB"});
  Actor waiter({"open"});
  waiter.start("allocate size=8MiB");
  REQUIRE(comes_to_wait(WaitReason::memory));
  holder.kill();
  CHECK(waiter.read_line() == "ok");
}

TEST_CASE("a message that kills its receivers is redelivered up to the limit") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 64 * mib});
  Sender out = session.sender("c", {.link = each_link(), .redeliver = 2});
  send_numbers(out, 0, 3);
  Actor({"open", "receiver", "take count=3"}).kill();
  {
    Receiver in = session.receiver("c");
    Message again = in.receive().value();
    CHECK(number_of(again) == 0);
    CHECK(again.redeliveries() == 1);
    CHECK(ERROR_OF(again.writable()).errc() == Errc::read_only);
  }
  for (int death = 0; death < 2; ++death) Actor({"open", "receiver", "take count=2", "check"}).kill();
  const ChannelInfo channel = inspect().channels.at(0);
  CHECK(channel.redelivered_messages == 5);
  CHECK(channel.lost_messages == 2);
  CHECK(accounts_are_zero());
}

TEST_CASE("a stream with redelivery does not end while a worker may die with its last message") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 64 * mib});
  Sender out = session.sender("c", {.link = each_link(), .redeliver = 1});
  Actor worker({"open", "receiver"});
  send_numbers(out, 7, 1);
  worker.tell("take");
  Receiver in = session.receiver("c");
  out.close();
  CHECK(inspect().channels.at(0).senders == 0);
  CHECK(in.try_receive(5ms).status() == Status::timeout);
  worker.kill();
  Status end{};
  CHECK(receive_to_end(in, end) == numbers(7, 1));
  CHECK(end == Status::end_of_stream);
}

TEST_CASE("a stopped holder keeps its bytes and its queue and so does everyone while the daemon is stopped") {
  Daemon daemon;
  const Link link = each_link();
  Session session = Session::open("s", {.size = 2 * mib});
  Sender out = session.sender("c", {.link = link});
  Actor holder({"open", "receiver", "allocate count=20 size=4KiB"});
  holder.stop();
  send_numbers(out, 0, 100, kib);
  Receiver in = session.receiver("d", {.link = link});
  // Past the daemon's periodic check of every client.
  for (std::uint64_t round = 0; inspect().clients.at(1).oldest_held < 2s; ++round) {
    Actor churn({"open", "sender channel=d", "send size=" + std::to_string(300 + round % 5 * 100) + "KiB"});
    CHECK(receive_numbers(in, 1) == numbers(0, 1));
    churn.kill();
    CHECK(in.receive().status() == Status::peer_lost);
  }
  daemon.process().stop();
  holder.signal(SIGCONT);
  holder.start("check\nexpect count=2000");
  send_numbers(out, 100, 1900, kib);
  CHECK(holder.read_line() == "ok");
  CHECK(holder.read_line() == "ok");
  CHECK(out.try_allocate(mib, 1ms).status() == Status::timeout);
  CHECK_HAS(out.explain_shortage(), "the daemon did not answer");
  daemon.process().signal(SIGCONT);
  holder.tell("release");
  CHECK(accounts_are_zero());
}

TEST_CASE("a client that closes all its descriptors is not dead") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = mib});
  Actor careless({"open", "allocate count=4 size=64KiB", "close_fds"});
  CHECK(session.try_allocate(mib, 20ms).status() == Status::timeout);
  CHECK(inspect().live_messages == 4);
  careless.tell("check");
  careless.kill();
  CHECK(session.try_allocate(mib, patience));
}

TEST_CASE("a forked child takes nothing from its parent and does not keep it alive") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 64 * mib});
  Receiver in = session.receiver("c", {.link = each_link()});
  Actor parent({"open", "sender", "allocate count=5", "send count=10", "fork", "check", "send count=10"});
  CHECK(receive_numbers(in, 20) == numbers(0, 20));
  CHECK(inspect().live_messages == 5);
  parent.tell("orphan");
  parent.kill();
  CHECK(in.try_receive(patience).status() == Status::peer_lost);
  CHECK(accounts_are_zero());
}

TEST_CASE("clients in namespaces of their own with no use of /dev/shm exchange data and die alone") {
  const Words isolate{"unshare",      "--pid",
                      "--ipc",        "--mount",
                      "--net",        "--kill-child",
                      "--mount-proc", "sh",
                      "-c",           R"(mount -t tmpfs -o size=4k,ro none /dev/shm && exec "$0")"};
  SKIP_UNLESS(run({"unshare", "--pid", "--mount", "--net", "--fork", "--mount-proc", "true"}).status == 0,
              "it needs root, for namespaces");
  const Daemon daemon;
  const Link link = each_link();
  Actor producer({"open size=64MiB", "sender capacity=64 link=" + name_of(link), "allocate count=2"}, {},
                 isolate);
  Actor consumer({"open", "receiver", "allocate count=3"}, {}, isolate);
  producer.start("send count=5000");
  consumer.tell("expect count=5000");
  CHECK(producer.read_line() == "ok");
  CHECK((link == Link::zeromq ? comes_to_use_zeromq(producer, consumer) : consumer.ask("framed") == "0"));
  producer.kill();
  CHECK_HAS(consumer.ask("take"), "peer_lost");
  CHECK(inspect().live_messages == 3);
  consumer.tell("check");
}

TEST_CASE("killing everything leaves no memory behind and the next daemon starts") {
  const TempFolder folder;
  const Words environment{"SHMBROKER_SOCKET=" + folder / "control"};
  const auto shared_kib = [] { return number_after("/proc/meminfo", "Shmem:"); };
  const long before = shared_kib();
  for (int round = 0; round < 8; ++round) {
    Process daemon({program("shmbrokerd")}, environment);
    Actor client({"open", "sender", "receiver", "send count=2 size=32MiB"}, environment);
    daemon.kill();
    client.kill();
  }
  CHECK(eventually([&] { return shared_kib() < before + 60'000; }));
  Process daemon({program("shmbrokerd")}, environment);
  Actor({"open", "leave"}, environment).kill();
  daemon.signal(SIGTERM);
  CHECK(daemon.wait() == 0);
  CHECK(std::filesystem::is_empty(folder.path()));
}

TEST_CASE("payload memory stays out of core dumps and forked children") {
  const Daemon daemon;
  const Session session = Session::open("s");
  std::istringstream maps(read_file("/proc/self/smaps"));
  int checked = 0;
  bool ours = false;
  for (std::string line; std::getline(maps, line);) {
    ours = ours || line.find("memfd:shmbroker") != std::string::npos;
    if (!line.starts_with("VmFlags:") || !std::exchange(ours, false)) continue;
    CHECK_HAS(line, " dd");
    CHECK_HAS(line, " dc");
    ++checked;
  }
  CHECK(checked == 2);
}

TEST_CASE("calls that would block throw once the daemon is gone and held messages stay valid") {
  Daemon daemon;
  Actor client({"open", "allocate count=3", "receiver link=" + name_of(each_link())});
  client.start("take");
  REQUIRE(comes_to_wait(WaitReason::message));
  daemon.process().signal(GENERATE(SIGKILL, SIGTERM));
  CHECK_HAS(client.read_line(), "daemon_lost: session \"s\": the daemon has ended");
  CHECK_HAS(client.ask("allocate size=1MiB"), "daemon_lost");
  CHECK_HAS(client.ask("sender"), "daemon_lost");
  client.tell("check");
  client.tell("leave");
}

TEST_CASE("a forced purge gives clients an error and frees the name") {
  const Daemon daemon;
  Actor client({"open size=1MiB", "allocate", "sender channel=d", "receiver link=" + name_of(each_link())});
  client.start("take");
  REQUIRE(comes_to_wait(WaitReason::message));
  CHECK(ERROR_OF(Node::connect().purge("s")).errc() == Errc::in_use);
  Node::connect().purge("s", {.force = true});
  CHECK_HAS(client.read_line(), "purged: session \"s\": it was purged");
  CHECK_HAS(client.ask("send"), "purged");
  CHECK_HAS(client.ask("allocate"), "purged");
  client.tell("check");
  CHECK(Session::open("s", {.size = 2 * mib}).size() == 2 * mib);
}

TEST_CASE("a stream goes on through restarts and a client that died in the gap is cleaned up") {
  Daemon daemon({.restarts = true});
  Session session = Session::open("s", {.size = 64 * mib});
  Receiver in = session.receiver("c", {.link = GENERATE(Link::ring, Link::zeromq), .capacity = 64});
  Actor producer({"open", "sender"});
  producer.start("send count=4000\nclose");
  for (std::uint64_t round = 0; round < 4; ++round) {
    Actor victim({"open", "allocate count=3 size=1MiB"});
    ::kill(daemon.pid(), SIGSTOP);
    victim.kill();
    if (round % 2 == 1) ::kill(daemon.pid(), SIGCONT);
    daemon.restart(round % 2 == 0 ? SIGKILL : SIGTERM);
    CHECK(receive_numbers(in, 1000) == numbers(round * 1000, 1000));
  }
  CHECK(in.try_receive(patience).status() == Status::end_of_stream);
  CHECK_NOTHROW(session.sender("d"));
  CHECK(accounts_are_zero());
}
