// Loads what a receiver is about to need, so that the misses of many messages overlap. Hints alone: nothing
// here decides what is received.
//
// A look at the entries that the sender is writing takes their cache lines from it, and stalls both. So one
// survey finds how far the journal is published, and until then nothing beyond is touched.
#pragma once

#include "client/channel/processor.hpp"
#include "client/memory/memories.hpp"
#include "proto/journal.hpp"

namespace shmbroker::detail {

class Lookahead {
 public:
  /// Before the entry `next` is claimed. `in_stream`: it was there without a wait, so more are likely.
  void advance(const proto::Journal& journal, std::uint64_t next, const Memories& memories, bool in_stream) {
    if (next + distance < horizon_) [[likely]] {
      load(journal, next + distance, memories);
      if (next + entry_distance < horizon_) prefetch_for_write(&journal.entry(next + entry_distance));
    } else if (next >= horizon_) {
      load(journal, next, memories);
      if (in_stream) survey(journal, next, memories);
    }
  }

 private:
  /// In messages: enough for a miss to another die.
  static constexpr std::uint64_t distance = 12;
  static constexpr std::uint64_t entry_distance = 3 * distance;

  /// The sender wrote both the ticket and the payload last.
  static void load(const proto::Journal& journal, std::uint64_t sequence, const Memories& memories) {
    const proto::Entry& entry = journal.entry(sequence);
    prefetch_for_write(&journal.control().ticket(proto::Handle::unpack(entry.handle.load(proto::relaxed)).ticket));
    prefetch_for_write(memories.guess(entry.address.load(proto::relaxed)));
  }

  [[gnu::noinline]] void survey(const proto::Journal& journal, std::uint64_t next, const Memories& memories) {
    std::uint64_t known = 1;
    // With no branch, so that the looks miss together.
    for (std::uint64_t count = 2; count <= std::min(journal.capacity(), 512U); count *= 2)
      known = std::max(known, count * static_cast<std::uint64_t>(journal.has(next + count - 1)));
    horizon_ = next + known;
    for (std::uint64_t i = 2; i < std::min(known, entry_distance + 1); i += 2) prefetch_for_write(&journal.entry(next + i));
    for (std::uint64_t i = 1; i < std::min(known, distance + 1); ++i) load(journal, next + i, memories);
  }

  std::uint64_t horizon_ = 0;  // the entries before it are published
};

}  // namespace shmbroker::detail
