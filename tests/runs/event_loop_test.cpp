#include <poll.h>

#include <future>

#include "story.hpp"
#include "support/wiring.hpp"

using namespace testing;

namespace {

bool is_readable(int fd) { return os::poll_now(fd, POLLIN) != 0; }
bool becomes_readable(int fd) { return os::poll_until(fd, POLLIN, os::Clock::now() + patience) != 0; }

/// The daemon or a transport may ring for reasons of its own, so `in_vain` is tried until the descriptor is
/// quiet.
bool falls_quiet(int fd, const std::function<bool()>& in_vain) {
  return eventually([&] { return in_vain() && !is_readable(fd); });
}

}  // namespace

TEST_CASE("the descriptor of a sender tells of room, on every transport") {
  WIRE("shmem/ipc", "zeromq/ipc", "nanomsg/ipc");
  Session near = open_with({wire.end("push", "connect", ",sndBufSize=2,linger=0")});
  Session far = open_with({wire.end("pull", "bind", ",rcvBufSize=2")});
  Receiver in = far.receiver("c");
  Sender out = near.sender("c");
  const int fd = out.fd();
  std::uint64_t sent = 0;
  Message next;
  const auto fill = [&] {
    for (;; ++sent) {
      if (!next) next = numbered(out.allocate(256 * kib), sent);
      if (out.try_send(next, 0s) == Status::timeout) return sent != 0;
    }
  };
  for (std::uint64_t received = 0; received < 30;) {
    REQUIRE(falls_quiet(fd, fill));
    for (; received < sent; ++received) REQUIRE(number_of(in.receive().value()) == received);
    REQUIRE(becomes_readable(fd));
  }
  CHECK(in.senders() == 1);
}

TEST_CASE("the descriptor of a sender tells of memory that others release") {
  Fixture test(4 * mib);
  Sender out = test.sender();
  const int fd = out.fd();
  CHECK(is_readable(fd));
  Actor holder({"open", "allocate size=3M"});
  REQUIRE(falls_quiet(fd, [&] { return out.try_allocate(3 * mib, 0s).status() == Status::timeout; }));
  holder.tell("release");
  REQUIRE(becomes_readable(fd));
  CHECK(out.try_allocate(3 * mib, patience));
}

TEST_CASE("the descriptor of a region is readable from a release until a poll") {
  Fixture test;
  Region region = test.session.create_region(mib, nullptr);
  const int fd = region.fd();
  for (int round = 0; round < 3; ++round) {
    Message block = region.message(0, 64);
    REQUIRE(falls_quiet(fd, [&] { return region.poll() == 0; }));
    block.reset();
    CHECK(is_readable(fd));
    CHECK(region.poll() == 1);
    CHECK(!is_readable(fd));
  }
}

TEST_CASE(
    "the descriptor of a poller tells of messages and marks, also after a member was called by itself") {
  Fixture test;
  Receiver in = test.receiver({.marks = true});
  Sender out = test.sender();
  Poller poller;
  const int fd = poller.fd();
  CHECK(!is_readable(fd));
  poller.add(in, 5);
  std::array<std::uint64_t, 1> tags{};
  const auto finds_nothing = [&] { return poller.try_wait(tags, 0s).status() == Status::timeout; };
  const auto await_tag = [&] {
    do {
      REQUIRE(becomes_readable(fd));
    } while (finds_nothing());
    CHECK((tags[0] == 5 && is_readable(fd)));
  };
  REQUIRE(falls_quiet(fd, finds_nothing));
  CHECK(next_word(in, 1ms) == "timeout");
  send_numbers(out, 0, 1);
  await_tag();
  CHECK(next_word(in, 0s) == "0");
  REQUIRE(falls_quiet(fd, finds_nothing));
  out.mark(3);
  await_tag();
  CHECK(next_word(in, 0s) == "#3");
}

TEST_CASE("an interrupt of one receiver ends its waits, and nothing else") {
  WIRE("shmem/ipc", "zeromq/ipc");
  Session near = open_with({wire.end("push", "connect")});
  Session far = open_with({wire.end("pull", "bind")});
  Receiver in = far.receiver("c", {.wait = GENERATE(Wait::block, Wait::spin)});
  Sender out = near.sender("c");
  std::future<std::string> waited = std::async(std::launch::async, [&] { return next_word(in); });
  if (wire.daemon) REQUIRE(comes_to_wait(WaitReason::message));
  in.interrupt();
  CHECK(waited.get() == "interrupted");
  CHECK(far.try_allocate(64, patience));
  Poller poller;
  poller.add(in, 1);
  std::array<std::uint64_t, 1> tags{};
  CHECK(poller.try_wait(tags, patience));
  send_numbers(out, 0, 1);
  CHECK(eventually([&] { return next_word(in) == "0"; }));
  in.resume();
  CHECK(next_word(in, 1ms) == "timeout");
}

TEST_CASE("an interrupt of a sender or a region ends its waits") {
  Fixture test;
  Receiver in = test.receiver({.capacity = 2});
  Sender out = test.sender();
  send_numbers(out, 0, 2);
  Message third = numbered(out.allocate(64), 2);
  std::future<Status> waited = std::async(std::launch::async, [&] { return out.try_send(third, patience); });
  REQUIRE(comes_to_wait(WaitReason::room));
  out.interrupt();
  CHECK(waited.get() == Status::interrupted);
  CHECK(next_word(in) == "0");
  CHECK(out.try_send(third, patience) == Status::ok);
  CHECK(story(in, 2) == "1 2");

  Region region = test.session.create_region(mib, nullptr);
  region.interrupt();
  CHECK(ERROR_OF(region.poll(patience)).errc() == Errc::interrupted);
  region.resume();
  CHECK(region.poll(1ms) == 0);
}

TEST_CASE("a receiver counts its senders, and can abort") {
  Fixture test;
  Receiver in = test.receiver();
  CHECK(in.senders() == 0);
  const Sender out = test.sender();
  Actor other({"open", "sender"});
  CHECK(in.senders() == 2);
  other.kill();
  CHECK(eventually([&] { return in.senders() == 1; }));
  in.abort();
  CHECK(eventually([&] { return out.lost_receivers() == 1; }));
  CHECK(ERROR_OF(in.senders()).errc() == Errc::closed);
  CHECK(Message().total_size() == 0);
}
