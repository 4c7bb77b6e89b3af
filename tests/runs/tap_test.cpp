#include <thread>

#include "story.hpp"

using namespace testing;

TEST_CASE("a tap on a queue takes nothing away, and never sees what the receiver writes") {
  Fixture test;
  Receiver in = test.receiver();
  Sender out = test.sender();
  Receiver tap = test.receiver({.tap = true});
  send_numbers(out, 0, 2);
  std::array parts{numbered(out.allocate(64), 2), numbered(out.allocate(mib), 2)};
  out.send(Message::join(parts));
  CHECK(out.receivers() == 1);
  out.close();
  for (int left = 3; left > 0; --left) std::ranges::fill(in.receive()->writable().first(64), std::byte{0xff});
  CHECK(story(tap, 4) == "0 1 2 end_of_stream");
  CHECK(test.session.counter(Counter::copies) == 4);
  const ChannelInfo info = channel_info();
  CHECK((info.taps == 1 && info.sent_messages == 3 && info.received_messages == 3 &&
         info.discarded_messages == 0));
}

TEST_CASE("a tap shares what is read-only, and a queue with only a tap keeps its messages") {
  Fixture test;
  Sender out = test.sender();
  Receiver tap = test.receiver({.tap = true});
  const auto before = std::chrono::steady_clock::now();
  const Message kept = numbered(out.allocate(64), 0);
  out.send(kept.share());
  CHECK(tap.receive()->bytes().data() == kept.bytes().data());
  CHECK(tap.last_sent() >= before);
  CHECK(test.session.counter(Counter::copies) == 0);
  Receiver in = test.receiver();
  CHECK(next_word(in) == "0");
}

TEST_CASE("a tap samples one of every so many, in batches and across marks too") {
  Fixture test;
  const Pattern pattern = GENERATE(Pattern::queue, broadcast);
  Receiver in = test.receiver({.pattern = pattern});
  Receiver second = test.receiver();
  Sender out = test.sender();
  Receiver tap = test.receiver({.tap = true, .marks = true, .every = 10});
  send_numbers(out, 0, 15);
  out.mark(1);
  std::vector<Message> batch;
  for (std::uint64_t number = 15; number < 45; ++number) batch.push_back(numbered(out.allocate(64), number));
  out.send_batch(batch);
  out.close();
  CHECK(story(tap, 7) == "0 10 #1 20 30 40 end_of_stream");
  CHECK(tap.missed() == 0);
  second.close();
  CHECK(receive_numbers(in, 45).size() == 45);
}

TEST_CASE("a frozen tap costs a bounded number of copies, and is told what it missed") {
  Fixture test;
  Receiver in = test.receiver();
  Sender out = test.sender();
  Receiver tap = test.receiver({.backlog = 4, .tap = true});
  for (std::uint64_t number = 0; number < 2000; ++number) {
    send_numbers(out, number, 1, 4 * kib);
    REQUIRE(number_of(in.receive().value()) == number);
  }
  CHECK(test.session.counter(Counter::copies) == 4);
  CHECK(inspect().used_bytes == 16 * kib);
  out.close();
  CHECK(story(tap, 5) == "0 1 2 3 end_of_stream");
  CHECK(tap.missed() == 1996);
}

TEST_CASE("a tap gives way when the stream needs the memory") {
  Fixture test(8 * mib);
  Receiver in = test.receiver();
  Sender out = test.sender();
  Receiver tap = test.receiver({.tap = true});
  for (const std::uint64_t size : {mib, mib, mib, 8 * mib, 3 * mib, 3 * mib, 8 * mib}) {
    out.send(out.try_allocate(size, patience).value());
    CHECK(in.receive()->size() == size);
  }
  CHECK(has_nothing(tap));
  CHECK(tap.missed() == 7);
}

TEST_CASE("a lossless tap holds the sender back until it dies, which loses nothing") {
  Fixture test;
  Receiver in = test.receiver({.pattern = GENERATE(Pattern::queue, broadcast)});
  Sender out = test.sender();
  Actor tap({"open", "receiver tap=lossless backlog=2"});
  send_numbers(out, 0, 2);
  Message third = numbered(out.allocate(64), 2);
  CHECK(out.try_send(third, 0s) == Status::timeout);
  tap.tell("take");
  out.send(std::move(third));
  std::jthread killer([&] {
    if (comes_to_wait(WaitReason::room)) tap.kill();
  });
  send_numbers(out, 3, 5);
  killer = {};
  CHECK(receive_numbers(in, 8) == numbers(0, 8));
  CHECK((out.lost_receivers() == 0 && inspect().lost_messages == 0));
}

TEST_CASE("a tap waits for its channel, and leaves it free to be described anew") {
  Fixture test;
  CHECK_HAS(ERROR_OF(test.receiver({.tap = true})).what(), "await_channel");
  Receiver tap = test.session.receiver("c", {.tap = true, .await_channel = true});
  for (const Pattern pattern : {broadcast, Pattern::queue, broadcast}) {
    Receiver in = test.receiver({.pattern = pattern, .capacity = pattern == broadcast ? 3 : 5});
    Sender out = test.sender();
    send_numbers(out, 7, 1);
    out.close();
    CHECK(story(tap, 2) == "7 end_of_stream");
    CHECK(story(in, 2) == "7 end_of_stream");
    in.close();
    inspect();
  }
  tap.close();
  CHECK(eventually([] { return inspect().channels.empty(); }));
}

TEST_CASE("a tap sees requests, and cannot answer them") {
  Fixture test;
  Sender out = test.sender({.pattern = Pattern::request});
  Receiver tap = test.receiver({.tap = true});
  Actor server({"open", "receiver"});
  server.start("serve");
  CHECK(number_of(out.request(numbered(out.allocate(64), 5)).value()) == 6);
  CHECK(next_word(tap) == "5");
  CHECK_HAS(ERROR_OF(tap.reply(test.session.allocate(1))).what(), "a tap only looks");
}

TEST_CASE("the options of a tap are checked, and shmctl tap samples a queue") {
  Fixture test;
  Receiver in = test.receiver();
  CHECK_HAS(ERROR_OF(test.receiver({.every = 2})).what(), "`every` is for a tap");
  CHECK_HAS(ERROR_OF(test.receiver({.tap = true, .every = 0})).what(), "every is 0");
  Process tap(shmctl({"tap", "s", "c", "--every", "2", "--json", "--bytes", "1"}));
  REQUIRE(eventually([] { return channel_info().taps == 1; }));
  Sender out = test.sender();
  send_numbers(out, 0, 3);
  out.close();
  CHECK_HAS(tap.read_line(), R"("hex":"00")");
  CHECK_HAS(tap.read_line(), R"("hex":"02")");
  CHECK(tap.wait() == 0);
  CHECK(story(in, 3) == "0 1 2");
}
