// Slot sizes: steps of 64 bytes up to 1 KiB, then eight per doubling, which wastes at most 12.5%.
#pragma once

#include <algorithm>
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

/// The slot that the daemon prefers for `size`. Past 16 MiB the step stays at 2 MiB, so that an 11 GB message
/// does not occupy 12; the slots of one class may then differ.
constexpr std::uint64_t slot_size_for(std::uint64_t size) {
  size = std::max<std::uint64_t>(size, 1);
  const std::uint64_t step = std::bit_floor(size - 1) / 8;
  return round_up(size, std::clamp<std::uint64_t>(step, slot_alignment, std::uint64_t{2} << 20U));
}

}  // namespace shmbroker::proto
