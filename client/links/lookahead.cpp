#include "client/links/lookahead.hpp"

#include <algorithm>

namespace shmbroker::detail {

void Lookahead::survey(proto::Journal journal, std::uint64_t next, const Memories& memories, Linger& linger) {
  const std::uint64_t known = linger.on(journal, next, count_published(journal, next));
  horizon_ = next + known;
  for (std::uint64_t i = 2; i < std::min(known, entry_distance + 1); i += 2)
    __builtin_prefetch(&journal.entry(next + i));
  for (std::uint64_t i = 1; i < std::min(known, distance + 1); ++i) load(journal, next + i, memories);
}

}  // namespace shmbroker::detail
