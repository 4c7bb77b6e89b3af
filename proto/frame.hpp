// What a zeromq link sends: one ZeroMQ message for consecutive entries of one journal.
#pragma once

#include <cstddef>
#include <cstdint>

#include "proto/journal.hpp"

namespace shmbroker::proto {

constexpr std::size_t max_frame_parcels = 256;

/// Parcels follow it. With one, a frame is 32 bytes, which libzmq stores without a heap allocation.
struct FrameHeader {
  LinkId link = 0;
  std::uint32_t link_serial = 0;
  std::uint64_t sequence = 0;  // of the first parcel
};
static_assert(offsetof(FrameHeader, sequence) == 8 && sizeof(FrameHeader) == 16 && sizeof(Parcel) == 16);

constexpr std::size_t max_frame_size = sizeof(FrameHeader) + max_frame_parcels * sizeof(Parcel);

}  // namespace shmbroker::proto
