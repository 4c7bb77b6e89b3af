// A program of its own, because it replaces operator new to count the SDK's heap allocations.
#include <csignal>
#include <cstdlib>

#include "support/catch.hpp"
#include "support/daemon.hpp"

using namespace testing;

namespace {
// Of this thread. libzmq takes its queue's chunks from malloc, and they are not ours.
thread_local std::uint64_t allocations = 0;
}  // namespace

// NOLINTBEGIN
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return ++allocations, std::malloc(size);
}
void* operator new(std::size_t size) { return operator new(size, std::nothrow); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { operator delete(memory); }
// NOLINTEND

TEST_CASE("a million messages in a steady stream make no daemon request and no heap allocation") {
  Daemon daemon;
  Session session = Session::open("s");
  const auto [link, framing] =
      GENERATE(std::pair(Link::ring, Framing::to_wake), std::pair(Link::zeromq, Framing::to_wake),
               std::pair(Link::zeromq, Framing::every_handle));
  const bool frames_all = framing == Framing::every_handle;
  Sender out = session.sender("c", {.link = link, .capacity = 500});
  Receiver in = session.receiver("d", {.link = link, .capacity = 500, .framing = framing});
  Actor stage({"open", frames_all ? "receiver framing" : "receiver", "sender channel=d"});
  stage.start("forward count=100000000");

  std::uint64_t number = 0;
  bool in_order = true;
  const auto round = [&] {
    send_numbers(out, number, 500, 16);
    for (const std::uint64_t end = number + 500; number < end; ++number)
      in_order = number_of(in.receive().value()) == number && in_order;
  };
  const std::uint64_t first_frames = frames_all ? 500 : static_cast<std::uint64_t>(link == Link::zeromq);
  for (int warm = 0; warm < 20 || session.counter(Counter::zeromq_handles) < first_frames; ++warm) round();
  {
    std::vector<Message> deepest(1024);
    out.allocate_batch(16, deepest);
  }
  daemon.process().stop();

  const std::uint64_t requests_before = session.counter(Counter::daemon_requests);
  const std::uint64_t framed_before = session.counter(Counter::zeromq_handles);
  const std::uint64_t allocations_before = allocations;
  for (int rounds = 0; rounds < 2000; ++rounds) round();
  const std::uint64_t allocated = allocations - allocations_before;
  CHECK(allocations_before > 0);
  CHECK(allocated == 0);
  CHECK(session.counter(Counter::daemon_requests) == requests_before);
  CHECK(in_order);
  if (frames_all) CHECK(session.counter(Counter::zeromq_handles) - framed_before > 900'000);
  daemon.process().signal(SIGCONT);
  CHECK(accounts_are_zero());
}
