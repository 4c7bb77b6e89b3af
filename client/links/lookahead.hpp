// Keeps a receiver of a fast stream out of its sender's cache lines, and loads what it is about to need, so
// that the misses of many messages overlap. Hints alone: nothing here decides what is received.
//
// A look at the entries that the sender is writing takes their lines from it, and the hardware's prefetch
// takes the tickets and payloads after them. So one survey finds how far the journal is published, and until
// there nothing beyond is touched.
#pragma once

#include "client/base/processor.hpp"
#include "client/links/linger.hpp"
#include "client/member/memories.hpp"
#include "proto/journal.hpp"

namespace shmbroker::detail {

class Lookahead {
 public:
  /// Before the entry `next` is claimed. `in_stream`: it was there without a wait, so more are likely.
  void advance(const proto::Journal& journal, std::uint64_t next, const Memories& memories, bool in_stream,
               Linger& linger) {
    if (next < horizon_) [[likely]]
      return advance_within(journal, next, memories);
    load(journal, next, memories);
    if (in_stream) survey(journal, next, memories, linger);
  }
  /// The same for an entry before the horizon.
  void advance_within(const proto::Journal& journal, std::uint64_t next, const Memories& memories) const {
    if (next + distance >= horizon_) return;
    if (next + entry_distance < horizon_) __builtin_prefetch(&journal.entry(next + entry_distance));
    load(journal, next + distance, memories);
  }
  /// The entries before it are published.
  [[nodiscard]] std::uint64_t horizon() const { return horizon_; }

 private:
  /// In messages: enough for a miss to another die.
  static constexpr std::uint64_t distance = 12;
  static constexpr std::uint64_t entry_distance = 3 * distance;

  /// The sender wrote both the ticket and the payload last.
  static void load(const proto::Journal& journal, std::uint64_t sequence, const Memories& memories) {
    const proto::Entry& entry = journal.entry(sequence);
    prefetch_for_write(
        &journal.control().ticket(proto::Handle::unpack(entry.handle.load(proto::relaxed)).ticket));
    __builtin_prefetch(memories.guess(entry.address.load(proto::relaxed)));
  }

  void survey(proto::Journal journal, std::uint64_t next, const Memories& memories, Linger& linger);

  std::uint64_t horizon_ = 0;
};

}  // namespace shmbroker::detail
