// What a sender gives its side taps.
//
// A message that nobody can write to any more is shared with them. Any other is copied first, since its
// receiver may change it while a tap reads, and a share would make it read-only for that receiver.
#pragma once

#include "client/links/tap_links.hpp"
#include "client/memory/pool.hpp"

namespace shmbroker::detail {

/// For a run that is sure to be sent if this gives Status::ok: gives the taps the first message if they want
/// it, and shortens `run` so that they want no other. It waits only for lossless taps.
Status show_to_taps(TapLinks& taps, Pool& pool, std::span<Message>& run, Deadline& deadline);

}  // namespace shmbroker::detail
