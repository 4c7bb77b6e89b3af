#include "client/links/linger.hpp"

#include <algorithm>

#include "client/base/processor.hpp"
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

static_assert(useful_depth * linger_per_entry <= Linger::longest);

}  // namespace

std::uint64_t count_published(const proto::Journal& journal, std::uint64_t next) {
  std::uint64_t known = 1;
  // With no branch, so that the looks miss together.
  for (std::uint64_t count = 2; count <= std::min(journal.capacity(), useful_depth / 2); count *= 2)
    known = std::max(known, count * static_cast<std::uint64_t>(journal.has(next + count - 1)));
  return known;
}

std::uint64_t Linger::on(const proto::Journal& journal, std::uint64_t next, std::uint64_t known) {
  const std::uint32_t depth = std::min(journal.capacity(), useful_depth);
  const std::uint32_t lead = depth / lead_divisor;
  if (!allowed_ || known == 1 || known >= lead) return known;
  if (skips_ != 0) {
    --skips_;
    return known;
  }
  allowed_ = false;
  for (const auto end = os::Clock::now() + depth * linger_per_entry; os::Clock::now() < end;) relax_cpu();
  const std::uint64_t then = count_published(journal, next);
  saw_fast_sender_ = then > known && then >= lead / 2;
  skips_ = backoff_ = then >= lead ? 0 : std::min(2 * backoff_ + 1, most_skips);
  return then;
}

}  // namespace shmbroker::detail
