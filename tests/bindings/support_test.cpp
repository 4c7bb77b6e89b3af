// What the SDK has for other languages: arrays, a check during waits, a queue in order, and its length.
#include <thread>

#include "support/fixture.hpp"

using namespace testing;

TEST_CASE("an array has its header, and one that reaches beyond its bytes is refused") {
  Fixture test;
  Sender out = test.sender();
  ArrayHeader header = describe_array("<u2", Numbers{3, 5});
  Message elements = out.allocate(29);
  CHECK_HAS(ERROR_OF(make_array(out, header, std::move(elements))).what(), "beyond its 29 bytes");
  const Message array = make_array(out, header, out.allocate(30));
  const ArrayView view = view_array(array);
  CHECK((view.header.dtype() == "<u2" && view.header.strides[0] == 10 && view.bytes.size() == 30));
  CHECK_HAS(ERROR_OF(view_array(out.allocate(sizeof header))).what(), "not an array");
  header.strides[0] = UINT64_MAX;
  CHECK_HAS(ERROR_OF(make_array(out, header, out.allocate(30))).what(), "reach beyond");
  for (const char* dtype : {"", "u2", "<O8", "<u0", "<u2x"})
    CHECK_HAS(ERROR_OF(describe_array(dtype, Numbers{1})).what(), "write it like");
  CHECK_HAS(ERROR_OF(describe_array("<u2", Numbers(17, 1))).what(), "17 dimensions");
}

TEST_CASE("a wait check that throws ends any wait, and the objects go on working") {
  struct Stop {};
  Fixture test(8 * mib);
  const Wait wait = GENERATE(Wait::adaptive, Wait::spin);
  Sender out = test.sender({.capacity = 1, .wait = wait});
  Receiver in = test.receiver({.wait = wait});
  Receiver idle = test.receiver({.wait = wait}, "idle");
  send_numbers(out, 0, 1);
  Message held = numbered(out.allocate(6 * mib), 1);
  static int calls = 0;
  exchange_wait_check([] {
    if (++calls % 3 == 0) throw Stop{};
  });
  CHECK_THROWS_AS(idle.receive(), Stop);
  CHECK_THROWS_AS(out.allocate(6 * mib), Stop);
  CHECK_THROWS_AS(out.drain(), Stop);
  Status status = Status::ok;
  CHECK_THROWS_AS(status = out.try_send(held, patience), Stop);
  CHECK(exchange_wait_check(nullptr) != nullptr);
  CHECK(receive_numbers(in, 1) == Numbers{0});
  out.send(std::move(held));
  out.close();
  CHECK(receive_to_end(in, status) == Numbers{1});
  CHECK(status == Status::end_of_stream);
}

TEST_CASE("in order, a receiver takes the oldest message of all senders and all links") {
  Fixture test;
  const ChannelOptions options{.in_order = true};
  std::array senders{test.sender(options), test.sender(options), test.sender(options)};
  std::uint64_t sent = 0;
  const auto send_some = [&] {
    for (std::size_t turn = 0; turn < 20; ++turn, sent += 3)
      send_numbers(senders.at(turn * turn % 3), sent, 3);
  };
  send_some();
  std::array receivers{test.receiver(options), test.receiver(options), test.receiver(options)};
  send_some();
  CHECK((senders[2].queued() == 120 && receivers[0].queued() == 120));
  for (std::uint64_t next = 0; next < 60; next += 5)
    CHECK(receive_numbers(receivers.at(next % 3), 5) == numbers(next, 5));
  receivers[0].close();
  senders = {};
  Status end = Status::ok;
  CHECK(receive_to_end(receivers[1], end) == numbers(60, 60));
  CHECK((end == Status::end_of_stream && receivers[1].queued() == 0));
  CHECK(receivers[2].try_receive(patience).status() == Status::end_of_stream);
  CHECK_HAS(ERROR_OF(test.sender({.pattern = Pattern::broadcast, .in_order = true}, "b")).what(),
            "of a queue");
}

TEST_CASE("in order, receivers that race each see rising numbers, and together all") {
  Fixture test;
  constexpr std::uint64_t count = 20'000;
  const ChannelOptions options{.capacity = 16, .in_order = true};
  std::array senders{test.sender(options), test.sender(options)};
  std::array receivers{test.receiver(options), test.receiver(options), test.receiver(options)};
  std::array<Numbers, 3> seen;
  {
    std::array<std::jthread, 3> threads;
    for (std::size_t i = 0; i < seen.size(); ++i) {
      threads.at(i) = std::jthread([&, i] {
        Status end = Status::ok;
        seen.at(i) = receive_to_end(receivers.at(i), end);
      });
    }
    for (std::uint64_t next = 0; next < count; ++next) send_numbers(senders.at(next % 7 % 2), next, 1);
    senders = {};
  }
  Numbers all;
  for (const Numbers& some : seen) {
    CHECK(std::ranges::is_sorted(some));
    all.insert(all.end(), some.begin(), some.end());
  }
  std::ranges::sort(all);
  CHECK(all == numbers(0, count));
}
