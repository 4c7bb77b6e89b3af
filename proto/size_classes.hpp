// Slot sizes: steps of 64 bytes up to 1 KiB, then eight per doubling, which wastes at most 12.5%.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "proto/layout.hpp"

namespace shmbroker::proto {

constexpr std::uint64_t slot_alignment = 64;
/// From this size on, the daemon may make a slot a page and a line longer.
constexpr std::uint64_t least_staggered_slot = 32 * page_size;

constexpr std::size_t size_class(std::uint64_t size) {
  const std::uint64_t last = std::max<std::uint64_t>(size, 1) - 1;
  if (last < 1024) return last / slot_alignment;
  const auto width = static_cast<std::size_t>(std::bit_width(last));
  return 16 + (width - 11) * 8 + (last >> (width - 4) & 7U);
}

constexpr std::size_t size_class_count = size_class(max_session_size) + 1;

/// Up to this size a message takes one slot of its class. A larger one takes a span of neighbouring slots,
/// and shares its leases with all sizes of its tier: up to 128 KiB, 2 MiB, 32 MiB, and beyond.
constexpr std::uint64_t largest_classed = 8192;
constexpr std::size_t tier_count = 4;

constexpr std::size_t tier_of(std::uint64_t size) {
  return std::min((static_cast<std::size_t>(std::bit_width(size - 1)) - 14) / 4, tier_count - 1);
}

/// Sizes of one group share leases.
constexpr std::size_t group_of(std::uint64_t size) {
  return size <= largest_classed ? size_class(size) : size_class(largest_classed) + 1 + tier_of(size);
}
constexpr std::size_t group_count = group_of(max_session_size) + 1;

/// The slot of a lease for mixed sizes, which wastes at most an eighth. The extra line keeps large messages
/// from starting at like addresses.
constexpr std::uint64_t granule_for(std::uint64_t size) {
  constexpr std::array<std::uint64_t, tier_count> granules{1024, (16U << 10U) + 64, (256U << 10U) + 64,
                                                           2U << 20U};
  return granules.at(tier_of(size));
}

/// The slot that the daemon prefers for `size`. Past 16 MiB the step stays at 2 MiB, so that an 11 GB message
/// does not occupy 12; the slots of one class may then differ.
constexpr std::uint64_t slot_size_for(std::uint64_t size) {
  size = std::max<std::uint64_t>(size, 1);
  const std::uint64_t step = std::bit_floor(size - 1) / 8;
  return round_up(size, std::clamp<std::uint64_t>(step, slot_alignment, std::uint64_t{2} << 20U));
}

}  // namespace shmbroker::proto
