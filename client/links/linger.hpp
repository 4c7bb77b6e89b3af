// Lets a fast sender get ahead. Close behind one, both run at a quarter of their speed. Only a trial tells
// such a sender from a slow one, so trials that do not pay become rare.
#pragma once

#include <chrono>

#include "proto/journal.hpp"

namespace shmbroker::detail {

/// How many entries from `next` on are published, down to a power of two. `next` is.
std::uint64_t count_published(const proto::Journal& journal, std::uint64_t next);

class Linger {
 public:
  static constexpr std::chrono::microseconds longest{17};

  /// For one call of the user's, which lingers once at most.
  void allow(bool allowed) { allowed_ = allowed; }
  /// May spin, if `known` entries from `next` on are few. Returns how many there are then.
  std::uint64_t on(const proto::Journal& journal, std::uint64_t next, std::uint64_t known);
  /// Whether the last trial saw millions of messages a second.
  [[nodiscard]] bool saw_fast_sender() const { return saw_fast_sender_; }

 private:
  std::uint32_t backoff_ = 0;
  std::uint32_t skips_ = 0;  // chances until the next trial
  bool allowed_ = false;
  bool saw_fast_sender_ = false;
};

}  // namespace shmbroker::detail
