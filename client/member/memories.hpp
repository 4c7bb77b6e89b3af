// The segments and regions that a client has mapped, and the notices that tell the user of them.
//
// A region is mapped before its first message is taken, and unmapped some time after the daemon has ended it.
// No ticket refers to it by then, so a look-up needs no lock.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <map>
#include <memory>
#include <mutex>

#include <shmbroker/options.hpp>

#include "os/mapping.hpp"
#include "proto/layout.hpp"
#include "proto/messages.hpp"

namespace shmbroker::detail {

/// The segment or region of any client of this process that has that byte. It expires with the mapping.
std::weak_ptr<const os::Area> find_area(const std::byte* byte);

class Memories {
 public:
  Memories(os::Access access, MemoryNotice on_map, MemoryNotice on_unmap)
      : access_(access), on_map_(std::move(on_map)), on_unmap_(std::move(on_unmap)) {}
  Memories(const Memories&) = delete;
  Memories& operator=(const Memories&) = delete;
  ~Memories();

  [[nodiscard]] os::Access access() const { return access_; }

  /// Null unless the range lies in something that is mapped.
  [[nodiscard]] std::byte* find(std::uint64_t address, std::uint64_t size) const {
    const Place& place = places_[proto::Address::Memory::get(address)];
    const std::uint64_t offset = proto::Address::Offset::get(address);
    std::byte* base = place.base.load(proto::relaxed);
    return base != nullptr && offset + size <= place.size.load(proto::relaxed) ? base + offset : nullptr;
  }
  /// Unchecked, for a prefetch.
  [[nodiscard]] const void* guess(std::uint64_t address) const {
    const auto base = reinterpret_cast<std::uintptr_t>(
        places_[proto::Address::Memory::get(address)].base.load(proto::relaxed));
    return std::bit_cast<const void*>(base + proto::Address::Offset::get(address));
  }
  [[nodiscard]] bool has(proto::MemoryId id, std::uint32_t serial) const {
    return places_[id % proto::max_memories].serial.load(proto::acquire) == serial;  // pairs with add
  }
  /// Of one that stays mapped meanwhile.
  [[nodiscard]] const os::Mapping& mapping(proto::MemoryId id);

  /// The segments, and the regions that have not ended.
  [[nodiscard]] std::vector<MemoryRange> list(proto::Control control);

  /// Gives the notice, unless another thread has added the same already.
  void add(const proto::MemoryFacts& facts, os::Mapping mapping);
  /// Unmaps the regions that have ended. Nearly free if none has.
  void sweep(proto::Control control) noexcept {
    if (control.header().regions_ended.load(proto::relaxed) != swept_.load(proto::relaxed))
      sweep_now(control);
  }

 private:
  struct Place {
    std::atomic<std::byte*> base;
    std::atomic<std::uint64_t> size;
    std::atomic<std::uint32_t> serial;
  };
  struct Mapped {
    std::shared_ptr<const os::Mapping> mapping;
    MemoryRange range;
    std::uint64_t listed_size = 0;  // as it was asked for, or 0 for an annex
  };

  void sweep_now(proto::Control control) noexcept;
  void remove(proto::MemoryId id) noexcept;

  os::Access access_;
  MemoryNotice on_map_;
  MemoryNotice on_unmap_;
  std::atomic<std::uint32_t> swept_{0};
  std::array<Place, proto::max_memories> places_{};
  std::mutex mutex_;
  std::map<proto::MemoryId, Mapped> mapped_;
};

}  // namespace shmbroker::detail
