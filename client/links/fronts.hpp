// Finds the message that was sent first among the fronts of some links, for ChannelOptions::in_order.
#pragma once

#include <optional>

#include "proto/journal.hpp"

namespace shmbroker::detail {

struct Front {
  proto::LinkId link = 0;
  std::uint64_t sequence = 0;
  std::uint64_t sent = 0;  // in nanoseconds. One that is not timed counts as the oldest

  bool operator==(const Front&) const = default;
};

/// Puts the front of a lossless link in the place of `eldest`, if it was sent before that.
inline void consider_front(const proto::Journal& journal, std::optional<Front>& eldest) {
  for (std::uint64_t tail = journal.slot().tail.load(proto::acquire);;) {
    const proto::Entry& entry = journal.entry(tail);
    if (entry.stamp.load(proto::acquire) <= tail) return;
    const std::uint64_t timing = entry.address.load(proto::acquire);
    // The sender writes over an entry only after the tail has passed it.
    if (const std::uint64_t later = journal.slot().tail.load(proto::acquire); later != tail) {
      tail = later;
      continue;
    }
    const std::uint64_t sent = proto::Timing::is_in(timing) ? proto::Timing::unpack(timing).nanoseconds : 0;
    if (!eldest || sent < eldest->sent) eldest = {journal.link(), tail, sent};
    return;
  }
}

}  // namespace shmbroker::detail
