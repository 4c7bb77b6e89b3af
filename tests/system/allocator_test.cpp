// Committed memory follows what is live, and no waiting allocation starves or blocks another.
#include <cmath>
#include <csignal>
#include <deque>
#include <future>
#include <map>
#include <random>
#include <thread>

#include "support/fixture.hpp"

using namespace testing;

namespace {

/// Messages that carry their own address at both ends, so that an overlap or a lost page shows.
class Holdings {
 public:
  [[nodiscard]] std::uint64_t live() const { return live_; }
  [[nodiscard]] std::size_t count() const { return held_.size(); }
  [[nodiscard]] std::uint64_t bound() const { return peak_ * 3 / 2 + 64 * mib; }

  void add(Message message) {
    const std::span<std::byte> bytes = message.writable();
    const auto after = ends_.lower_bound(bytes.data());
    if ((after != ends_.end() && after->first < bytes.data() + bytes.size()) ||
        (after != ends_.begin() && std::prev(after)->second > bytes.data()))
      FAIL("two messages overlap");
    ends_.emplace_hint(after, bytes.data(), bytes.data() + bytes.size());
    bytes.front() = bytes.back() = sign_of(message);
    peak_ = std::max(peak_, live_ += bytes.size());
    held_.push_back(std::move(message));
  }

  void release(std::size_t index) {
    Message& message = held_[index];
    if (message.bytes().front() != sign_of(message) || message.bytes().back() != sign_of(message))
      FAIL("a message has lost its bytes");
    live_ -= message.size();
    ends_.erase(message.bytes().data());
    if (index == 0) return held_.pop_front();
    std::swap(message, held_.back());
    held_.pop_back();
  }

  void release_all() {
    while (!held_.empty()) release(0);
  }

 private:
  static std::byte sign_of(const Message& message) {
    return static_cast<std::byte>(message.size() % 251 + 1);
  }

  std::deque<Message> held_;
  std::map<const std::byte*, const std::byte*> ends_;
  std::uint64_t live_ = 0;
  std::uint64_t peak_ = 0;
};

std::uint64_t committed(const std::string& session = "s") { return inspect(session).committed_bytes; }

void send_burst(Sender& out, Receiver& in, std::size_t count) {
  for (std::size_t sent = 0; sent < count; ++sent) out.send(out.allocate(mib));
  for (std::size_t taken = 0; taken < count; ++taken) in.receive().value().reset();
}

}  // namespace

TEST_CASE(
    "committed memory stays within its bound for seeded mixes of sizes, senders and orders of release") {
  const std::uint64_t seed = GENERATE(range<std::uint64_t>(0, 6));
  CAPTURE(seed);
  std::mt19937_64 random(seed);
  Daemon daemon({.restarts = true});
  Session session = Session::open("s", {.size = 2 * gib});
  std::array senders{session.sender("a"), session.sender("b"), session.sender("c")};
  Holdings held;
  for (int phase = 0; phase < 6; ++phase) {
    const double least = std::uniform_real_distribution<double>(9, 21)(random);
    std::uniform_real_distribution<double> exponent(
        least, std::min(least + static_cast<double>(random() % 4 * 4), 24.0));
    const std::uint64_t order = random() % 3;
    Sender& out = senders.at(random() % senders.size());
    for (std::uint64_t step = 0, bytes = 0; step < 10000 && bytes < 400 * mib; ++step) {
      const auto size = static_cast<std::size_t>(std::exp2(exponent(random)));
      while (held.live() + size > 128 * mib)
        held.release(std::array<std::size_t, 3>{0, held.count() - 1, random() % held.count()}.at(order));
      held.add(out.allocate(size));
      bytes += size;
      if (step % 500 == 0) REQUIRE(committed() <= held.bound());
    }
    REQUIRE(committed() <= held.bound());
    if (phase == 3) daemon.restart(SIGKILL);
  }
  held.release_all();
  CHECK(accounts_are_zero());
}

TEST_CASE("held messages neither make a stream's memory grow nor keep it asking the daemon") {
  const Daemon daemon;
  Session session = Session::open("s");
  Sender out = session.sender("c");
  const std::size_t size = GENERATE(64U, 4096U, 20000U);
  std::vector<Message> table(1250);
  out.allocate_batch(size, table);
  const auto stream = [&] {
    for (int count = 0; count < 50000; ++count) out.allocate(size).reset();
    return session.counter(Counter::leases);
  };
  CHECK(stream() == stream());
  CHECK(committed() <= table.size() * size * 3 / 2 + 8 * mib);
}

TEST_CASE("a cycle of large sizes shares its memory, and needs no daemon once it repeats") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = gib});
  const auto cycle = [&] {
    for (std::size_t size = 10 * kib; size < 16 * mib; size += size / 16) session.allocate(size).reset();
    return session.counter(Counter::daemon_requests);
  };
  cycle();
  cycle();
  CHECK(cycle() == cycle());
  CHECK(committed() <= 16 * mib * 3 / 2 + 64 * mib);
}

TEST_CASE("senders that take turns with large messages come to need no daemon") {
  const Daemon daemon;
  Session session = Session::open("s");
  std::vector<Sender> senders(20);
  for (Sender& out : senders) out = session.sender("c");
  const auto lap = [&] {
    for (Sender& out : senders) out.allocate(4 * mib).reset();
    return session.counter(Counter::leases);
  };
  for (int count = 0; count < 3; ++count) lap();
  CHECK(committed() <= 70 * mib);
  CHECK(eventually([&] { return lap() == lap(); }));
  CHECK(committed() <= 100 * mib);
}

TEST_CASE("a message of two pages fits where only single pages are free, within the session's size") {
  Fixture test(4 * mib);
  Sender out = test.sender();
  std::vector<Message> pages(1024);
  out.allocate_batch(4 * kib, pages);
  std::erase_if(pages, [](const Message& page) {
    return reinterpret_cast<std::uintptr_t>(page.bytes().data()) % (8 * kib) == 0;
  });
  Receiver in = test.receiver();
  send_numbers(out, 0, 100, 6000);
  std::vector<Message> more(100);
  out.allocate_batch(4 * kib, more);
  CHECK(committed() <= 4 * mib + 256 * kib);
  CHECK(receive_numbers(in, 100) == numbers(0, 100));
}

TEST_CASE("memory falls after a burst, but not between regular bursts or where it is prefaulted") {
  const Daemon daemon;
  std::map<std::string, Session> sessions;
  std::map<std::string, std::pair<Sender, Receiver>> streams;
  for (const std::string name : {"trickle", "closed", "survivors", "regular", "prefaulted"}) {
    Session& session = sessions[name] =
        Session::open(name, {.size = 160 * mib, .prefault = name == "prefaulted"});
    auto& [out, in] = streams[name] = {session.sender("c", {.link = Link::ring}), session.receiver("c")};
    if (name != "survivors") send_burst(out, in, name == "regular" ? 48 : 100);
  }
  streams["closed"].first.close();
  Holdings survivors;
  std::vector<Message> others;
  for (int number = 0; number < 6000; ++number) {
    Message message = streams["survivors"].first.allocate(16 * kib);
    number % 100 == 0 ? survivors.add(std::move(message)) : others.push_back(std::move(message));
  }
  others.clear();
  Session small = Session::open("small");
  std::size_t size = 0;
  const auto next_small = [&] { return small.allocate(size = (size + 997) % (8 * kib)); };
  while (others.size() < 25000) others.push_back(next_small());
  others.clear();

  const std::uint64_t leases = sessions["regular"].counter(Counter::leases);
  Receiver& idle = streams["trickle"].second;
  CHECK(eventually([&] {
    send_burst(streams["trickle"].first, idle, 1);
    send_burst(streams["regular"].first, streams["regular"].second, 48);
    for (int count = 0; count < 50; ++count) next_small();
    static_cast<void>(idle.try_receive(300ms));  // the pause between two bursts
    return std::max({committed("trickle"), committed("closed"), committed("survivors"),
                     committed("small")}) <= 24 * mib;
  }));
  CHECK(sessions["regular"].counter(Counter::leases) == leases);
  CHECK(committed("prefaulted") >= 160 * mib);
  survivors.release_all();
}

TEST_CASE("a message fits wherever the free bytes lie, and its annex goes with it") {
  Fixture test(16 * mib);
  Sender out = test.sender({.redeliver = 1});
  Holdings held;
  std::vector<Message> gaps;
  for (int number = 0; number < 8; ++number) {
    held.add(out.allocate(mib));
    gaps.push_back(out.allocate(mib));
  }
  gaps.clear();
  out.send(numbered(out.try_allocate(7 * mib, 0s).value(), 7));
  CHECK(out.try_allocate(2 * mib, 0s).status() == Status::timeout);
  const SessionInfo info = inspect();
  CHECK(info.regions.empty());
  CHECK(info.segments.at(0).used_bytes == 15 * mib);
  CHECK(info.committed_bytes < 17 * mib);

  Actor({"open", "receiver", "take", "check", "slice"}).kill();
  CHECK(number_of(test.receiver().receive().value()) == 7);
  held.release_all();
  CHECK(test.session.try_allocate(16 * mib, patience));
  CHECK(inspect().committed_bytes < 17 * mib);
}

TEST_CASE("a stream does not starve a large allocation, whatever the limit is") {
  const std::string limit = GENERATE("size", "cap", "quota");
  INFO(limit);
  const Daemon daemon({.config = limit == "quota" ? R"({"limits": {"bytes": "32MiB"}})" : ""});
  SessionOptions options{.size = (limit == "size" ? 32 : 512) * mib};
  if (limit == "cap") options.cap = 32 * mib;
  Session session = Session::open("s", options);
  Sender out = session.sender("c", {.link = Link::ring});
  Receiver in = Session::open("s").receiver("c");
  // Neither a frame of its own that nobody receives nor hopeless waiters keep it from being served.
  Sender frames = session.sender("frames");
  frames.send(frames.allocate(8 * mib));
  std::atomic<bool> is_over = false;
  std::vector<std::future<void>> hopeless(5);
  for (auto& waiter : hopeless) {
    waiter = std::async(std::launch::async, [&] {
      while (!is_over) static_cast<void>(session.try_allocate(28 * mib, 500ms));
    });
  }
  auto stream = std::async(std::launch::async, [&] {
    while (!is_over) {
      if (Result<Message> event = out.try_allocate(256 * kib, 100ms)) out.send(std::move(*event));
    }
    out.close();
  });
  REQUIRE(eventually([&] { return inspect().used_bytes > 30 * mib; }));
  auto large =
      std::async(std::launch::async, [&] { return frames.try_allocate(8 * mib, patience).status(); });
  // The stream can always refill what this takes.
  while (large.wait_for(1ms) == std::future_status::timeout) static_cast<void>(in.try_receive(0s));
  is_over = true;
  CHECK(large.get() == Status::ok);
}

TEST_CASE("small allocations pass a large one that waits for a queue which does not move") {
  Fixture test(64 * mib);
  Sender out = test.sender();
  Receiver busy = test.receiver();
  for (int count = 0; count < 16; ++count) out.send(out.allocate(mib));
  auto large = std::async(std::launch::async,
                          [&] { return Session::open("s").try_allocate(60 * mib, patience).status(); });
  REQUIRE(comes_to_wait(WaitReason::memory));
  for (int round = 0; round < 20; ++round) {
    std::vector<Message> work(32);
    test.sender({}, "other").allocate_batch(256 * kib, work);
    out.send(out.allocate(mib));
  }
  CHECK(large.wait_for(0s) == std::future_status::timeout);
  for (int count = 0; count < 36; ++count) busy.receive().value().reset();
  CHECK(large.get() == Status::ok);
}

TEST_CASE("a lossy receiver's backlog yields to an allocation that was waiting already") {
  Fixture test(64 * mib);
  Sender source = test.sender();
  Receiver stage = test.receiver();
  Sender display = test.sender({.pattern = Pattern::broadcast}, "display");
  const Receiver frozen = test.receiver({.lossy = true}, "display");
  for (int count = 0; count < 12; ++count) source.send(source.allocate(mib));
  auto large = std::async(std::launch::async,
                          [&] { return Session::open("s").try_allocate(56 * mib, patience).status(); });
  REQUIRE(large.wait_for(100ms) == std::future_status::timeout);
  for (int count = 0; count < 12; ++count) display.send(stage.receive().value());
  CHECK(large.get() == Status::ok);
}
