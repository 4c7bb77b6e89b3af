#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <map>
#include <memory_resource>
#include <new>
#include <string>

#include <shmbroker/error.hpp>
#include <shmbroker/session.hpp>
#include <shmbroker/text.hpp>

namespace shmbroker {

/// A region whose blocks are handed out by size, in a circle. It keeps no state that the region lacks. So one
/// that takes a named region up after a death knows which blocks are still out, and reuses them only once
/// they are back. It belongs to one thread at a time.
class BlockAllocator {
 public:
  /// As Session::create_region. Each block starts at a multiple of `alignment`, a power of two up to 2 MiB.
  BlockAllocator(Session& session, std::size_t size, const RegionOptions& options = {},
                 std::align_val_t alignment = std::align_val_t{64})
      : alignment_(checked(static_cast<std::size_t>(alignment))),
        region_(session.create_region(
            size, [this](std::span<const ReleasedBlock> blocks) { take_back(blocks); }, options)),
        size_(size) {
    for (const ReleasedBlock& block : region_.outstanding()) {
      if (!out_.empty() && block.offset < out_.rbegin()->second) {
        throw Error(Errc::conflict,
                    "blocks of the region overlap, so no BlockAllocator has made them; use a Region");
      }
      out_.emplace(block.offset, end_of(block.offset, block.size));
    }
  }
  BlockAllocator(const BlockAllocator&) = delete;
  BlockAllocator& operator=(const BlockAllocator&) = delete;

  /// Waits until that many bytes in a row are free. `hint` is for Region::outstanding(). Throws
  /// Errc::too_large for more than the region has.
  [[nodiscard]] Message allocate(std::size_t size, std::uint64_t hint = 0) {
    return try_allocate(size, Timeout::never(), hint).value();
  }
  /// An interrupt throws, as in Region::poll.
  Result<Message> try_allocate(std::size_t size, Timeout timeout, std::uint64_t hint = 0) {
    using Clock = std::chrono::steady_clock;
    if (size > size_) {
      throw Error(Errc::too_large, "cannot allocate a block of " + format_size(size) + ": the region is " +
                                       format_size(size_) + "; make it larger");
    }
    if (fits_at(next_, size)) return take(next_, size, hint);
    region_.poll();
    for (const Clock::time_point start = Clock::now();;) {
      if (const std::optional<std::size_t> offset = find_gap(size)) return take(*offset, size, hint);
      if (region_.poll(timeout.span() - (Clock::now() - start)) == 0) return Status::timeout;
    }
  }

  /// Where a block of this allocator starts in the region, as a device wants to know.
  [[nodiscard]] std::size_t offset_of(const Message& block) const {
    return static_cast<std::size_t>(block.bytes().data() - region_.bytes().data());
  }
  /// How many blocks have yet to come back, after a look for those that have.
  [[nodiscard]] std::size_t blocks_out() {
    region_.poll();
    return out_.size();
  }
  /// For all but Region::message.
  [[nodiscard]] Region& region() noexcept { return region_; }

 private:
  static std::size_t checked(std::size_t alignment) {
    if (std::has_single_bit(alignment) && alignment <= std::size_t{2} << 20U) return alignment;
    throw Error(Errc::invalid_argument,
                "the alignment is " + std::to_string(alignment) + "; give a power of two up to 2 MiB");
  }

  /// An empty block takes a byte, so that its offset is its own.
  static std::size_t end_of(std::size_t offset, std::size_t size) {
    return offset + std::max<std::size_t>(size, 1);
  }
  [[nodiscard]] std::size_t aligned(std::size_t offset) const {
    return (offset + alignment_ - 1) & ~(alignment_ - 1);
  }

  [[nodiscard]] bool fits_at(std::size_t offset, std::size_t size) const {
    const auto after = out_.lower_bound(offset);
    return (after == out_.begin() || std::prev(after)->second <= offset) &&
           end_of(offset, size) <= (after == out_.end() ? size_ : after->first);
  }

  /// The first from where the last block ended, and else the first of all.
  [[nodiscard]] std::optional<std::size_t> find_gap(std::size_t size) const {
    for (const std::size_t start : {next_, std::size_t{0}}) {
      if (fits_at(start, size)) return start;
      for (auto block = out_.lower_bound(start); block != out_.end(); ++block) {
        if (fits_at(aligned(block->second), size)) return aligned(block->second);
      }
    }
    return std::nullopt;
  }

  Message take(std::size_t offset, std::size_t size, std::uint64_t hint) {
    Message block = region_.message(offset, size, hint);
    out_.emplace(offset, end_of(offset, size));
    next_ = aligned(end_of(offset, size));
    if (++taken_ % blocks_per_poll == 0) region_.poll();
    return block;
  }

  void take_back(std::span<const ReleasedBlock> blocks) {
    for (const ReleasedBlock& block : blocks) out_.erase(block.offset);
  }

  /// A block that has come back keeps its record until a poll.
  static constexpr std::uint64_t blocks_per_poll = 64;

  std::size_t alignment_;
  std::pmr::unsynchronized_pool_resource nodes_;
  std::pmr::map<std::size_t, std::size_t> out_{&nodes_};  // from the start of each block to its end
  Region region_;
  std::size_t size_;
  std::size_t next_ = 0;
  std::uint64_t taken_ = 0;
};

}  // namespace shmbroker
