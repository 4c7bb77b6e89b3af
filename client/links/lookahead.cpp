#include "client/links/lookahead.hpp"

#include <algorithm>

#include "os/fd.hpp"

namespace shmbroker::detail {
namespace {

/// Beyond this depth, a longer lead gains nothing.
constexpr std::uint32_t useful_depth = 1024;
/// A linger is shorter than the fastest sender takes to fill the queue.
constexpr std::chrono::nanoseconds linger_per_entry{16};
/// It has paid if the sender then leads by this part of the depth, which takes 4 million messages a second.
constexpr std::uint32_t lead_divisor = 16;
/// Where it does not pay, it delays one run of messages in so many.
constexpr std::uint32_t most_skips = 1023;

/// How many entries from `next` on are published, down to a power of two.
std::uint64_t count_published(const proto::Journal& journal, std::uint64_t next) {
  std::uint64_t known = 1;
  // With no branch, so that the looks miss together.
  for (std::uint64_t count = 2; count <= std::min(journal.capacity(), useful_depth / 2); count *= 2)
    known = std::max(known, count * static_cast<std::uint64_t>(journal.has(next + count - 1)));
  return known;
}

}  // namespace

void Lookahead::survey(proto::Journal journal, std::uint64_t next, const Memories& memories) {
  std::uint64_t known = count_published(journal, next);
  if (lingers_ && known > 1) known = linger(journal, next, known);
  horizon_ = next + known;
  for (std::uint64_t i = 2; i < std::min(known, entry_distance + 1); i += 2)
    __builtin_prefetch(&journal.entry(next + i));
  for (std::uint64_t i = 1; i < std::min(known, distance + 1); ++i) load(journal, next + i, memories);
}

/// Close behind a fast sender, both run at a quarter of their speed. Only a trial tells such a sender from a
/// slow one.
std::uint64_t Lookahead::linger(const proto::Journal& journal, std::uint64_t next, std::uint64_t known) {
  const std::uint32_t depth = std::min(journal.capacity(), useful_depth);
  if (known >= depth / lead_divisor) return known;
  if (skips_ != 0) {
    --skips_;
    return known;
  }
  for (const auto end = os::Clock::now() + depth * linger_per_entry; os::Clock::now() < end;) relax_cpu();
  known = count_published(journal, next);
  skips_ = backoff_ = known >= depth / lead_divisor ? 0 : std::min(2 * backoff_ + 1, most_skips);
  return known;
}

}  // namespace shmbroker::detail
