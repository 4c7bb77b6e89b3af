#include <deque>
#include <future>

#include "support/fixture.hpp"

using namespace testing;

namespace {

constexpr ChannelOptions calls{.pattern = Pattern::request};

Result<Message> ask(Sender& out, std::uint64_t number, Timeout timeout = patience) {
  Message message = numbered(out.allocate(64), number);
  return out.try_request(message, timeout);
}

}  // namespace

TEST_CASE("each of many requesters gets its own replies from many workers") {
  Fixture fixture;
  Sender out = fixture.sender(calls);
  std::deque<Actor> workers;
  std::deque<Actor> requesters;
  for (int i = 0; i < 3; ++i) workers.emplace_back(Words{"open", "receiver"}).start("serve count=1000000");
  for (int i = 0; i < 3; ++i) requesters.emplace_back(Words{"open", "sender"}).start("request count=1000");
  for (std::uint64_t number = 5000; number < 6000; ++number)
    REQUIRE(number_of(ask(out, number).value()) == number + 1);
  for (Actor& requester : requesters) CHECK(requester.read_line() == "ok");
  for (const EndpointInfo& endpoint : inspect().endpoints) CHECK(endpoint.messages > 0);
}

TEST_CASE("a request ends with an error when its worker dies or leaves or goes on") {
  Fixture fixture;
  Sender out = fixture.sender(calls);
  Actor worker({"open", "receiver"});
  worker.start(std::string("take\n") + GENERATE("exit", "close", "take"));
  CHECK(ask(out, 1).status() == Status::peer_lost);
}

TEST_CASE("requests fail from the death of the last worker until the next comes") {
  Fixture fixture;
  Sender out = fixture.sender(calls);
  Actor worker({"open", "receiver"});
  auto outcome = std::async([&] { return ask(out, 1).status(); });
  REQUIRE(comes_to_wait(WaitReason::reply));
  worker.kill();
  CHECK(outcome.get() == Status::peer_lost);
  CHECK(ask(out, 2).status() == Status::peer_lost);
  Actor next({"open", "receiver"});
  next.start("serve");
  CHECK(number_of(ask(out, 3).value()) == 4);
}

TEST_CASE("requests do not pile up for nobody and a wait for room ends with the last worker") {
  Fixture fixture;
  Sender out = fixture.sender({.pattern = Pattern::request, .capacity = 1});
  Message message = numbered(out.allocate(64), 1);
  CHECK(out.try_request(message, 1ms).status() == Status::timeout);
  REQUIRE(message);
  Actor worker({"open", "receiver"});
  CHECK(ask(out, 2, 1ms).status() == Status::timeout);
  auto outcome = std::async([&] { return out.try_request(message, patience).status(); });
  REQUIRE(comes_to_wait(WaitReason::room));
  worker.kill();
  CHECK(outcome.get() == Status::peer_lost);
  CHECK(message);
}

TEST_CASE("a request that timed out is withdrawn and its late reply goes to nobody") {
  Fixture fixture;
  Sender out = fixture.sender(calls);
  Receiver in = fixture.receiver();
  CHECK(ask(out, 1, 1ms).status() == Status::timeout);
  CHECK(in.try_receive(0s).status() == Status::timeout);
  CHECK_HAS(ERROR_OF(in.reply(out.allocate(1))).what(), "no request is open");

  auto outcome = std::async([&] { return ask(out, 2).status(); });
  CHECK(receive_numbers(in, 1) == Numbers{2});
  fixture.session.interrupt();
  CHECK(outcome.get() == Status::interrupted);
  fixture.session.resume();
  auto answer = std::async([&] { return number_of(ask(out, 3).value()); });
  CHECK(!in.reply(numbered(fixture.session.allocate(64), 2)));
  CHECK(in.reply(in.receive().value()));
  CHECK(answer.get() == 3);
}

TEST_CASE("a worker outlasts its requesters and their replies are freed") {
  Fixture fixture;
  Receiver in = fixture.receiver(calls);
  Actor requester({"open", "sender"});
  requester.start("request");
  Message request = in.receive().value();
  const bool replies_first = GENERATE(true, false);
  requester.stop();
  if (replies_first) CHECK(in.reply(std::move(request)));
  requester.kill();
  CHECK(inspect().client_count == 1);
  if (!replies_first) CHECK(!in.reply(std::move(request)));
  CHECK(in.try_receive(0s).status() == Status::timeout);
}

TEST_CASE("a request goes to a worker that is free") {
  Fixture fixture;
  Actor busy({"open", fixture.with_link("receiver pattern=request")});
  Actor stuck({"open", "sender"});
  stuck.start("request");
  busy.tell("take");
  Actor free({"open", "receiver"});
  free.start("serve count=20");
  Sender out = fixture.sender();
  for (std::uint64_t number = 0; number < 20; ++number) REQUIRE(ask(out, number));
}

TEST_CASE("calls of one pattern are refused on another") {
  Fixture fixture;
  Message message = fixture.session.allocate(1);
  CHECK_HAS(ERROR_OF(fixture.sender(calls).send(std::move(message))).what(), "call request()");
  CHECK_HAS(ERROR_OF(fixture.sender({}, "q").request(std::move(message))).what(), "Pattern::request");
  CHECK_HAS(ERROR_OF(fixture.receiver({}, "q").reply(std::move(message))).what(), "Pattern::request");
  CHECK(message);
}
