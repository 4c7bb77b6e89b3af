#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "os/socket.hpp"
#include "support/fixture.hpp"

using namespace testing;

namespace {

Numbers ready(Poller& poller, Timeout timeout = patience) {
  Numbers tags(8);
  tags.resize(*poller.try_wait(tags, timeout));
  std::ranges::sort(tags);
  return tags;
}

long switches_of_this_thread() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

}  // namespace

TEST_CASE("a Poller wakes for receivers and senders and regions and descriptors") {
  Fixture fixture;
  Receiver in = fixture.receiver();
  Sender out = fixture.sender({.capacity = 1}, "d");
  Region region = fixture.session.create_region(kib, nullptr);
  const os::SocketPair pair = os::stream_pair();
  out.send(numbered(region.message(0, 64), 0));
  Actor peer({"open", "sender", "receiver channel=d"});
  Poller poller;
  poller.add(in, 1);
  poller.add(out, 2);
  poller.add(region, 3);
  poller.add(pair.first.get(), POLLIN, 4);
  CHECK(ready(poller, 1ms).empty());

  peer.start("send");
  CHECK(ready(poller) == Numbers{1});
  CHECK(ready(poller) == Numbers{1});
  CHECK(in.try_receive(0s));
  peer.start("take");
  CHECK(ready(poller) == Numbers{2});
  poller.remove(out);
  peer.start("release");
  CHECK(ready(poller) == Numbers{3});
  CHECK(region.poll() == 1);
  peer.start("close");
  CHECK(ready(poller) == Numbers{1});
  CHECK(::write(pair.second.get(), "x", 1) == 1);
  CHECK(ready(poller) == Numbers{1, 4});

  std::array<std::uint64_t, 2> turns{};
  for (std::uint64_t& tag : turns) CHECK(poller.wait({&tag, 1}));
  CHECK(turns[0] + turns[1] == 5);
  CHECK(in.try_receive(0s).status() == Status::end_of_stream);
  poller.remove(pair.first.get());
  CHECK(ready(poller, 0s).empty());
}

TEST_CASE("a Poller and a descriptor above 1024 lose no wake-up and sleep when idle") {
  Fixture fixture;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  SKIP_UNLESS(limit.rlim_max >= 2048, "this process may not have 2048 descriptors");
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  Sender out = fixture.sender();
  Actor echo({"open", "receiver", fixture.with_link("sender channel=d")});
  std::vector<os::Fd> low(1030);
  for (os::Fd& fd : low) fd.reset(::dup(STDERR_FILENO));
  Receiver in = fixture.receiver({}, "d");
  Poller poller;
  const bool by_fd = GENERATE(true, false);
  by_fd ? poller.add(in.fd(), POLLIN, 1) : poller.add(in, 1);
  if (by_fd) CHECK(in.fd() > 1024);

  echo.start("forward count=2000");
  for (std::uint64_t next = 0; next < 2000;) {
    send_numbers(out, next, 1);
    for (const std::uint64_t sent = next; next == sent;) {
      REQUIRE(ready(poller) == Numbers{1});
      while (const Result<Message> message = in.try_receive(0s)) CHECK(number_of(*message) == next++);
    }
  }
  const long before = switches_of_this_thread();
  while (!ready(poller, 50ms).empty()) CHECK(!in.try_receive(0s));
  CHECK(switches_of_this_thread() - before >= 1);
  CHECK(switches_of_this_thread() - before < 20);
}

TEST_CASE("members may move and close in any order and are refused twice") {
  Fixture fixture;
  Poller poller;
  Receiver in = fixture.receiver();
  Sender out = fixture.sender();
  poller.add(in, 1);
  poller.add(out, 2);
  CHECK_HAS(ERROR_OF(Poller().add(in, 1)).what(), "in a Poller already");
  CHECK_HAS(ERROR_OF(poller.add(-1, POLLIN, 1)).what(), "descriptor -1");
  CHECK(ERROR_OF(poller.wait({})).errc() == Errc::invalid_argument);
  Receiver moved = std::move(in);
  CHECK(ERROR_OF(poller.add(in, 1)).errc() == Errc::closed);
  out.close();
  CHECK(ready(poller) == Numbers{1});
  poller = Poller();
  poller.add(moved, 3);
  CHECK(ready(poller) == Numbers{3});
}

TEST_CASE("a Poller ends its wait for an interrupt or a lost daemon") {
  Daemon daemon;
  Session session = Session::open("s");
  Receiver in = session.receiver("c", {.link = GENERATE(Link::ring, Link::zeromq)});
  Poller poller;
  poller.add(in, 1);
  std::uint64_t tag = 0;
  auto outcome = std::async([&] { return poller.wait({&tag, 1}).status(); });
  session.interrupt();
  CHECK(outcome.get() == Status::interrupted);
  session.resume();
  daemon.process().signal(SIGKILL);
  CHECK(ERROR_OF(poller.wait({&tag, 1})).errc() == Errc::daemon_lost);
}
