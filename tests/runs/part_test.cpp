// OrderedMerge and BlockAllocator.
#include <deque>
#include <random>
#include <set>

#include <shmbroker/block_allocator.hpp>
#include <shmbroker/ordered_merge.hpp>

#include "story.hpp"
#include "support/child.hpp"

using namespace testing;

namespace {

struct Merged {
  explicit Merged(std::size_t window)
      : merge(
            window,
            [this](std::uint64_t /*number*/, std::uint64_t item) { text += " " + std::to_string(item); },
            [this](std::uint64_t first, std::uint64_t count) {
              text += " " + std::to_string(first) + "+" + std::to_string(count);
            }) {}

  std::string push(const Numbers& numbers) {
    for (const std::uint64_t number : numbers) merge.push(number, number);
    return std::exchange(text, {});
  }

  std::string text;
  OrderedMerge<std::uint64_t> merge;
};

}  // namespace

TEST_CASE("a merge restores order, drops duplicates, and reports what its window gives up on") {
  Merged merged(4);
  CHECK(merged.push({1, 2, 2}).empty());
  CHECK(merged.push({0, 1}) == " 0 1 2");
  CHECK(merged.push({5, 8}) == " 3+2 5");
  CHECK(merged.push({3}).empty());
  CHECK(merged.push({UINT64_MAX - 1}) == " 6+2 8 9+" + std::to_string(UINT64_MAX - 13));
  merged.merge.restart(0);
  CHECK((merged.merge.held() == 0 && merged.merge.dropped() == 3));
  merged.text.clear();
  merged.push({1});
  merged.merge.flush(4);
  CHECK(merged.text == " 0+1 1 2+2");
  CHECK(ERROR_OF(Merged(0)).errc() == Errc::invalid_argument);
}

TEST_CASE("a merge accounts for every number once, in order, within its window") {
  std::mt19937 random(GENERATE(1U, 2U, 3U));
  const std::size_t window = 1 + random() % 20;
  std::uint64_t next = 0;
  std::uint64_t delivered = 0;
  std::uint64_t accepted = 0;
  OrderedMerge<std::uint64_t> merge(
      window,
      [&](std::uint64_t number, std::uint64_t item) {
        delivered += number == next++ && item == number ? 1 : 0;
      },
      [&](std::uint64_t first, std::uint64_t count) { next += first == next ? count : 0; });
  for (std::uint64_t step = 0; step < 2000; ++step) {
    const std::uint64_t number = step + random() % 30;
    accepted += merge.push(number, number) ? 1U : 0U;
    REQUIRE(merge.held() < window);
  }
  merge.flush(2030);
  CHECK((next == 2030 && delivered == accepted && delivered + merge.missing() == 2030));
}

TEST_CASE("the blocks of an allocator never overlap, and all come back") {
  Fixture test;
  BlockAllocator blocks(test.session, 64 * kib, {}, std::align_val_t{256});
  std::mt19937 random(1);  // NOLINT(cert-*): tests are seeded
  std::deque<std::pair<Message, std::uint64_t>> held;
  for (std::uint64_t number = 0; number < 3000; ++number) {
    if (Result<Message> block = blocks.try_allocate(8 + random() % 5000, 0s)) {
      REQUIRE(blocks.offset_of(*block) % 256 == 0);
      held.emplace_back(numbered(std::move(*block), number), number);
    } else {
      const auto victim = held.begin() + static_cast<long>(random() % held.size());
      REQUIRE(number_of(victim->first) == victim->second);
      held.erase(victim);
    }
  }
  held.clear();
  CHECK(blocks.blocks_out() == 0);
  const Message whole = blocks.allocate(64 * kib);
  CHECK(blocks.try_allocate(0, 1ms).status() == Status::timeout);
  CHECK(ERROR_OF(blocks.allocate(64 * kib + 1)).errc() == Errc::too_large);
  CHECK(ERROR_OF(BlockAllocator(test.session, mib, {}, std::align_val_t{3})).errc() ==
        Errc::invalid_argument);
}

TEST_CASE("an allocator that takes a region up leaves alone the blocks that its dead creator has out") {
  Fixture test;
  Receiver in = test.receiver();
  static_cast<void>(in_child([] {
    Session session = Session::open("s");
    BlockAllocator blocks(session, 16 * kib, {.name = "card"});
    Sender out = session.sender("c");
    for (std::uint64_t number = 0; number < 3; ++number) out.send(numbered(blocks.allocate(4 * kib), number));
    static_cast<void>(std::raise(SIGKILL));
  }));
  REQUIRE(eventually([] { return inspect().client_count == 1; }));
  BlockAllocator blocks(test.session, 16 * kib, {.name = "card"});
  const Message last = numbered(blocks.allocate(4 * kib), 9);
  CHECK(blocks.offset_of(last) == 12 * kib);
  CHECK(blocks.try_allocate(4 * kib, 0s).status() == Status::timeout);
  CHECK(story(in, 3) == "0 1 2");
  CHECK(blocks.offset_of(blocks.allocate(12 * kib)) == 0);
}
