#include <thread>

#include "story.hpp"
#include "support/wiring.hpp"

using namespace testing;

TEST_CASE("marks come in order with the data, and only to those who ask") {
  Fixture test;
  const Pattern pattern = GENERATE(Pattern::queue, broadcast);
  const bool asks = GENERATE(true, false);
  Receiver in = test.receiver({.pattern = pattern, .marks = asks});
  Sender out = test.sender();
  send_numbers(out, 0, 2);
  out.mark(42);
  out.mark(7);
  send_numbers(out, 2, 1);
  out.mark(7);
  CHECK(out.last_mark() == 7);
  out.close();
  CHECK(story(in, asks ? 7 : 4) == (asks ? "0 1 #42 #7 2 #7 end_of_stream" : "0 1 2 end_of_stream"));
  CHECK(channel_info().last_mark == 7U);
}

TEST_CASE("a mark comes once, when every sender has set it") {
  Fixture test;
  Receiver in = test.receiver({.pattern = GENERATE(Pattern::queue, broadcast), .marks = true});
  Sender first = test.sender();
  Sender second = test.sender();
  send_numbers(first, 0, 1);
  first.mark(1);
  send_numbers(first, 10, 1);
  send_numbers(second, 1, 1);
  const std::string before = story(in, 2);
  CHECK((before == "0 1" || before == "1 0"));
  CHECK(has_nothing(in));
  CHECK(std::ranges::count(inspect().endpoints, 1U, &EndpointInfo::owed_mark) == 1);
  second.mark(1);
  CHECK(story(in, 2) == "#1 10");
  CHECK(has_nothing(in));
}

TEST_CASE("a mark waits for as many senders as the channel expects") {
  Fixture test;
  Receiver in = test.receiver({.senders = 2, .marks = true});
  test.sender().mark(1);
  CHECK(has_nothing(in));
  Sender late = test.sender();
  CHECK(late.last_mark() == 0);
  send_numbers(late, 0, 1);
  late.mark(1);
  CHECK(story(in, 2) == "0 #1");
}

TEST_CASE("the sender of the next run may open early, and a queue keeps marks for a receiver to come") {
  Fixture test;
  Sender first = test.sender();
  send_numbers(first, 0, 1);
  first.mark(1);
  Sender second = test.sender();
  CHECK(second.last_mark() == 1);
  send_numbers(second, 1, 1);
  first.close();
  second.mark(2);
  second.close();
  Receiver in = test.receiver({.marks = true});
  CHECK(story(in, 5) == "0 #1 1 #2 end_of_stream");
}

TEST_CASE("a sender for the next run says so with the mark of this one, before or after the others") {
  Fixture test;
  Receiver in = test.receiver({.marks = true});
  Sender first = test.sender();
  const bool is_late = GENERATE(true, false);
  if (is_late) first.mark(1);
  Sender second = test.sender();
  second.mark(1);
  send_numbers(second, 1, 1);
  if (!is_late) first.mark(1);
  first.close();
  CHECK(story(in, 2) == "#1 1");
}

TEST_CASE("a sender that skips a mark passes it with its next, whoever is first") {
  Fixture test;
  Receiver in = test.receiver({.pattern = GENERATE(Pattern::queue, broadcast), .marks = true});
  Sender steady = test.sender();
  Sender skipper = test.sender();
  const auto skip = [&] {
    skipper.mark(2);
    send_numbers(skipper, 3, 1);
    skipper.mark(3);
  };
  const bool skips_first = GENERATE(true, false);
  if (skips_first) skip();
  steady.mark(1);
  send_numbers(steady, 2, 1);
  steady.mark(2);
  steady.mark(3);
  if (!skips_first) skip();
  CHECK(story(in, 5) == "#1 2 #2 3 #3");
  CHECK(has_nothing(in));
}

TEST_CASE("after a stream has ended well, the next may use the same numbers") {
  Fixture test;
  Receiver in = test.receiver({.marks = true});
  for (int stream = 0; stream < 2; ++stream) {
    std::array senders{test.sender(), test.sender()};
    for (const std::uint64_t run : {1U, 2U}) {
      for (Sender& out : senders) out.mark(run);
    }
    senders = {};
    CHECK(story(in, 3) == "#1 #2 end_of_stream");
  }
}

TEST_CASE("each receiver of a queue gets each mark, and no message on the wrong side of it") {
  Fixture test;
  constexpr std::uint64_t runs = 30;
  constexpr std::uint64_t run_length = 50;
  const ChannelOptions options{
      .capacity = 16, .redeliver = GENERATE(0U, 1U), .balance = GENERATE(true, false), .marks = true};
  std::array receivers{test.receiver(options), test.receiver(options), test.receiver(options)};
  std::atomic<std::uint64_t> in_place = 0;
  std::atomic<std::uint64_t> marks = 0;
  std::vector<std::jthread> threads;
  threads.reserve(receivers.size());
  for (Receiver& in : receivers) {
    threads.emplace_back([&] {
      for (std::uint64_t run = 0;;) {
        const Result<Message> next = in.try_receive(patience);
        if (next.status() == Status::mark) marks += in.last_mark() == ++run ? 1 : 0;
        if (next) in_place += number_of(*next) / run_length == run ? 1 : 0;
        if (!next && next.status() != Status::mark) return;
      }
    });
  }
  Sender out = test.sender();
  for (std::uint64_t run = 0; run < runs; out.mark(++run)) send_numbers(out, run * run_length, run_length);
  out.close();
  threads.clear();
  CHECK(in_place == runs * run_length);
  CHECK(marks == runs * receivers.size());
}

TEST_CASE("a mark outlives its sender, and does not wait for a dead one") {
  Fixture test;
  Receiver in = test.receiver({.marks = true});
  Actor silent({"open", "sender"});
  Actor marker({"open", "sender", "send", "mark number=5", "send"});
  marker.kill();
  CHECK(next_word(in) == "0");
  CHECK(has_nothing(in));
  silent.kill();
  CHECK(story(in, 3) == "#5 1 peer_lost");
}

TEST_CASE("what a dead receiver owed, or had queued, comes before the mark") {
  Fixture test;
  Actor victim({"open", test.with_link("receiver redeliver=1 marks=1 balance=false")});
  Sender out = test.sender();
  send_numbers(out, 0, 2);
  victim.tell("take");
  Receiver in = test.receiver({.marks = true});
  out.mark(1);
  CHECK(has_nothing(in));
  victim.kill();
  const std::string seen = story(in, 3);
  CHECK((seen == "0 1 #1" || seen == "1 0 #1"));
}

TEST_CASE("a receiver that holds messages gets the mark first, and the others once it has gone on") {
  Fixture test;
  Receiver collector = test.receiver({.redeliver = 1, .marks = true});
  Sender out = test.sender();
  send_numbers(out, 0, 1);
  const Message held = collector.receive().value();
  Receiver other = Session::open("s").receiver("c", {.marks = true});
  out.mark(1);
  CHECK(next_word(collector) == "#1");
  CHECK(has_nothing(other));
  CHECK(has_nothing(collector));
  CHECK(next_word(other) == "#1");
}

TEST_CASE("a late receiver gets the marks that no receiver is done with") {
  Fixture test;
  Sender out = test.sender();
  Actor first({"open", "receiver marks=1"});
  out.mark(1);
  send_numbers(out, 0, 1);
  CHECK(first.ask("status") == "mark");
  const bool dies = GENERATE(true, false);
  dies ? void(first.kill()) : first.tell("close");
  Receiver next = test.receiver({.marks = true});
  CHECK(next.last_mark() == (dies ? 0 : 1));
  CHECK(story(next, dies ? 2 : 1) == (dies ? "#1 0" : "0"));
}

TEST_CASE("a restarted stage that passes a mark on again does not double it") {
  Fixture test;
  Receiver in = test.receiver({.senders = 1, .marks = true});
  Sender stays = test.sender();
  stays.mark(1);
  Sender restarted = test.sender();
  restarted.mark(1);
  for (Sender* out : {&stays, &restarted}) out->mark(2);
  CHECK(story(in, 2) == "#1 #2");
  CHECK(has_nothing(in));
}

TEST_CASE("marks do not add to what may be queued") {
  Fixture test;
  Receiver in = test.receiver({.pattern = GENERATE(Pattern::queue, broadcast), .capacity = 4, .marks = true});
  Sender out = test.sender();
  std::uint64_t sent = 0;
  for (std::uint64_t run = 1; run <= 30; out.mark(run++)) {
    for (Message message = numbered(out.allocate(64), sent); out.try_send(message, 0s) == Status::ok;)
      message = numbered(out.allocate(64), ++sent);
  }
  CHECK(sent <= 12);
  CHECK(out.try_drain(0, 0s) == Status::timeout);
  out.close();
  CHECK_HAS(story(in, sent + 31), "#30 end_of_stream");
}

TEST_CASE("a sender waits once it is 1,024 marks ahead") {
  Fixture test;
  Receiver in = test.receiver({.marks = true});
  Sender out = test.sender();
  for (std::uint64_t run = 1; run <= 1024; ++run) REQUIRE(out.try_mark(run, patience) == Status::ok);
  CHECK(out.try_mark(1025, 10ms) == Status::timeout);
  CHECK(story(in, 2) == "#1 #2");
  CHECK(out.try_mark(1025, patience) == Status::ok);
}

TEST_CASE("marks hold through a stop and a restart of the daemon") {
  Daemon daemon({.restarts = true});
  Session session = Session::open("s");
  Receiver in = session.receiver("c", {.marks = true});
  Sender out = session.sender("c");
  send_numbers(out, 0, 1);
  out.mark(1);
  Message next = numbered(out.allocate(64), 1);
  ::kill(daemon.pid(), SIGSTOP);
  REQUIRE(eventually([&] {
    return read_file("/proc/" + std::to_string(daemon.pid()) + "/stat").find(") T") != std::string::npos;
  }));
  CHECK(out.try_mark(2, 0s) == Status::ok);
  CHECK(out.try_send(next, 0s) == Status::timeout);
  daemon.restart(SIGKILL);
  out.send(std::move(next));
  CHECK(story(in, 2) == "0 #1");
  daemon.restart(SIGKILL);
  CHECK(story(in, 2) == "#2 1");
}

TEST_CASE("marks, retained messages and taps are refused where they cannot work") {
  Fixture test;
  Sender requester = test.sender({.pattern = Pattern::request});
  CHECK_HAS(ERROR_OF(requester.mark(1)).what(), "requests have no marks");
  CHECK_HAS(ERROR_OF(test.receiver({.marks = true})).what(), "requests have no marks");
  CHECK(ERROR_OF(Result<int>(Status::mark).value()).errc() == Errc::mark);

  const Wire wire("zeromq/tcp");
  Session near = open_with({wire.end("pull", "bind")});
  for (const ChannelOptions& options :
       {ChannelOptions{.marks = true}, {.tap = true}, {.retain = 1}, {.tap = true, .every = 2}})
    CHECK_HAS(ERROR_OF(near.receiver("c", options)).what(), "only shared memory has");
  const Receiver in = near.receiver("c");
  CHECK_HAS(ERROR_OF(open_with({wire.end("push", "connect")}).sender("c").mark(1)).what(),
            "only shared memory has marks");
  ::setenv("SHMBROKER_SOCKET", test.daemon.socket().c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
}
