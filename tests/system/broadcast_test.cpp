#include <csignal>

#include "support/fixture.hpp"

using namespace testing;

namespace {

constexpr Pattern broadcast = Pattern::broadcast;

}  // namespace

TEST_CASE("every receiver of a broadcast reads the same buffer") {
  Fixture fixture;
  Sender out = fixture.sender({.pattern = broadcast});
  send_numbers(out, 100, 2000);  // to nobody
  std::vector<Receiver> receivers(GENERATE(1U, 3U));
  for (Receiver& in : receivers) in = fixture.receiver();
  std::vector<Message> batch(300);
  out.allocate_batch(kib, batch);
  for (std::uint64_t number = 0; Message & message : batch) message = numbered(std::move(message), number++);
  const std::byte* first = batch[0].bytes().data();
  out.send_batch(batch);
  out.close();
  CHECK(inspect().used_bytes == 300 * kib);
  for (Receiver& in : receivers) {
    const Message message = in.receive().value();
    CHECK(message.bytes().data() == first);
    CHECK(!message.is_writable());
    Status end{};
    CHECK(receive_to_end(in, end) == numbers(1, 299));
    CHECK(end == Status::end_of_stream);
  }
  CHECK(fixture.receiver().try_receive(0s).status() == Status::timeout);
}

TEST_CASE("a lossless receiver holds the sender back and a time-out reaches nobody") {
  Fixture fixture;
  Sender out = fixture.sender({.pattern = broadcast, .capacity = 4});
  Receiver quick = fixture.receiver();
  Actor slow({"open", "receiver"});
  send_numbers(out, 0, 4);
  CHECK(receive_numbers(quick, 4) == numbers(0, 4));
  Message message = numbered(out.allocate(64), 4);
  CHECK(out.try_send(message, 1ms) == Status::timeout);
  CHECK(message.is_writable());
  CHECK(quick.try_receive(0s).status() == Status::timeout);

  slow.tell("take");
  send_numbers(out, 5, 1);
  slow.signal(SIGKILL);
  CHECK(out.try_send(message, patience) == Status::ok);
  CHECK(receive_numbers(quick, 2) == Numbers{5, 4});
  CHECK(out.lost_receivers() == 1);
}

TEST_CASE("receivers join and leave a running broadcast and miss nothing in between") {
  Fixture fixture;
  Receiver steady = fixture.receiver({.pattern = broadcast, .capacity = 8});
  Actor producer({"open", "sender"});
  producer.start("send count=3000");
  for (std::uint64_t next = 0; next < 3000; next += 100) {
    Receiver visitor = fixture.receiver();
    Numbers seen;
    for (std::uint64_t number = next; number < next + 100; ++number) {
      REQUIRE(receive_numbers(steady, 1) == Numbers{number});
      while (const Result<Message> message = visitor.try_receive(0s)) seen.push_back(number_of(*message));
    }
    REQUIRE(seen.size() > 80);
    CHECK(seen == numbers(seen[0], seen.size()));
  }
}

TEST_CASE("a frozen lossy receiver slows nobody and pins its backlog and counts what it missed") {
  Fixture fixture;
  Receiver archive = fixture.receiver({.pattern = broadcast, .capacity = 32});
  Actor monitor({"open", "receiver backlog=5"});
  Actor producer({"open", "sender", "send count=2 size=1KiB"});
  CHECK(monitor.ask("next") == "0");
  monitor.stop();
  producer.start("send count=9998 size=1KiB\nclose");
  Status end{};
  CHECK(receive_to_end(archive, end) == numbers(0, 10000));
  CHECK(end == Status::end_of_stream);
  CHECK(inspect().used_bytes == 5 * kib);

  monitor.signal(SIGCONT);
  CHECK(monitor.ask("next") == "9995");
  CHECK(monitor.ask("missed") == "9994");
  if (GENERATE(true, false)) {
    monitor.tell("take count=4");
    CHECK_HAS(monitor.ask("next"), "end_of_stream");
  }
  monitor.kill();
  CHECK(inspect().lost_messages == 0);
}

TEST_CASE("a lossy receiver that races its sender accounts for every message") {
  Fixture fixture;
  Receiver in = fixture.receiver({.pattern = broadcast, .lossy = true, .backlog = GENERATE(1U, 3U, 64U)});
  Actor producer({"open", "sender"});
  producer.start("send count=100000 size=16\nclose");
  std::uint64_t received = 0;
  bool exact = true;
  while (const Result<Message> message = in.try_receive(patience))
    exact = number_of(*message) == received++ + in.missed() && exact;
  CHECK(exact);
  CHECK(received + in.missed() == 100000);
}

TEST_CASE("what waits for a lossy receiver is given up when others need the memory") {
  Fixture fixture(4 * mib);
  Sender out = fixture.sender({.pattern = broadcast});
  Receiver first = fixture.receiver({.lossy = true});
  Receiver second = fixture.receiver({.lossy = true});
  for (std::uint64_t number = 0; number < 50; ++number)
    out.send(numbered(out.try_allocate(mib, patience).value(), number));
  CHECK(fixture.session.try_allocate(4 * mib, 0s));
  CHECK(first.try_receive(0s).status() == Status::timeout);
  CHECK(first.missed() == 50);

  Region region = fixture.session.create_region(kib, nullptr);
  for (int round = 0; round < 5; ++round) {
    out.send(region.message(0, kib));
    CHECK(region.poll(patience) == 1);
  }
}

TEST_CASE("a frozen lossy receiver stops no creator however that waits") {
  Fixture fixture;
  Sender out = fixture.sender({.pattern = broadcast});
  const Receiver frozen = fixture.receiver({.lossy = true});
  Region region = fixture.session.create_region(8 * kib, nullptr);
  Poller poller;
  poller.add(region, 0);
  const int way = GENERATE(0, 1, 2);
  std::size_t free_blocks = 8;
  for (int sent = 0; sent < 40; ++sent, --free_blocks) {
    if (std::uint64_t tag = 0; free_blocks == 0 && way == 2) REQUIRE(poller.try_wait({&tag, 1}, patience));
    if (free_blocks == 0)
      REQUIRE(eventually([&] { return (free_blocks = region.poll(way == 1 ? 100us : 0us)) != 0; }));
    std::array parts{out.allocate(8), region.message(0, kib)};
    out.send(Message::join(parts));
  }
}

TEST_CASE("a starved creator takes nothing else from a lossy receiver") {
  Fixture fixture;
  Sender out = fixture.sender({.pattern = broadcast});
  Receiver monitor = fixture.receiver({.lossy = true});
  Region region = fixture.session.create_region(kib, nullptr);
  Actor({"open", "sender", "frames count=10", "close"}).kill();
  out.send(region.message(0, kib));
  CHECK(region.poll(patience) == 1);
  CHECK(receive_numbers(monitor, 10) == numbers(0, 10));
}

TEST_CASE("senders that come and go do not add to what a frozen lossy receiver pins") {
  Fixture fixture;
  Receiver frozen = fixture.receiver({.pattern = broadcast, .lossy = true});
  for (std::uint64_t round = 0; round < 10; ++round) {
    Sender out = fixture.sender();
    send_numbers(out, 20 * round, 20);
  }
  CHECK(inspect().live_messages == 16);
  Status end{};
  CHECK(receive_to_end(frozen, end) == numbers(184, 16));
  CHECK(frozen.missed() == 184);
}

TEST_CASE("a broadcast tells each receiver of a killed sender after its messages") {
  Fixture fixture;
  Receiver in = fixture.receiver({.pattern = broadcast});
  Receiver other = fixture.receiver();
  Actor({"open", "sender", "frames count=3 parts=4"}).kill();
  for (Receiver* receiver : {&in, &other}) {
    Status end{};
    CHECK(receive_to_end(*receiver, end) == numbers(0, 3));
    CHECK(end == Status::peer_lost);
  }
}

TEST_CASE("options that do not suit the pattern are refused") {
  Fixture fixture;
  CHECK_HAS(ERROR_OF(fixture.receiver({.lossy = true})).what(), "only a broadcast has lossy receivers");
  CHECK_HAS(ERROR_OF(fixture.sender({.pattern = broadcast, .lossy = true})).what(),
            "a sender cannot be lossy");
  CHECK_HAS(ERROR_OF(fixture.receiver({.pattern = broadcast, .backlog = 3})).what(), "set `lossy`");
  CHECK_HAS(ERROR_OF(fixture.receiver({.pattern = broadcast, .lossy = true, .backlog = 1025})).what(),
            "1024");
  CHECK_HAS(ERROR_OF(fixture.sender({.pattern = broadcast, .redeliver = 1})).what(), "redelivers nothing");
  CHECK(ERROR_OF(fixture.receiver({.pattern = broadcast, .tap = true})).errc() == Errc::not_found);
  const Sender out = fixture.sender({.pattern = broadcast});
  CHECK_HAS(ERROR_OF(fixture.receiver({.pattern = Pattern::queue})).what(),
            "queue conflicts with the channel's pattern broadcast");
  const Receiver tap = fixture.receiver({.tap = true});
  CHECK(out.receivers() == 0);
}

TEST_CASE("shmctl tap shows a live broadcast and names what does not exist") {
  Fixture fixture;
  const auto tap = [](Words words) {
    words.insert(words.begin(), {program("shmctl"), "tap"});
    return words;
  };
  Sender out = fixture.sender({.pattern = broadcast});
  CHECK_HAS(run(tap({"s", "none"})).errors, "no such channel");
  CHECK_HAS(run(tap({"none", "c"})).errors, "no such session");

  Process lines(tap({"s", "c"}));
  Process json(tap({"s", "c", "--json", "--count", "1", "--bytes", "2"}));
  Process raw(tap({"s", "c", "--raw"}));
  REQUIRE(eventually([] { return inspect().channels.at(0).receivers == 3; }));
  std::array parts{out.allocate(3), out.allocate(1)};
  std::memcpy(parts[0].writable().data(), "a\033b", 3);
  parts[1].writable()[0] = std::byte{'c'};
  out.send(Message::join(parts));
  CHECK(json.read_all() == R"({"size_bytes":4,"parts":2,"missed":0,"hex":"611b"})"
                           "\n");
  out.close();
  CHECK_HAS(lines.read_all(), "4 B      2         0  61 1b 62  a.b\n");
  CHECK(raw.read_all() == "a\033bc");
  CHECK(lines.wait() + json.wait() + raw.wait() == 0);
}
