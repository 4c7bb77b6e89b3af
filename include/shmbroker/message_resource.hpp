#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>
#include <new>
#include <span>

#include <shmbroker/message.hpp>

namespace shmbroker {

/// Lets std::pmr containers build their elements inside a message, from its start upwards. It writes nothing
/// of its own there, and throws std::bad_alloc when the message is full.
///
/// Pointers mean nothing in another process: send the elements, and destroy or abandon the container first.
class MessageResource final : public std::pmr::memory_resource {
 public:
  /// Throws Errc::read_only unless the message is writable. It may be moved meanwhile.
  explicit MessageResource(Message& message) : bytes_(message.writable()) {}
  MessageResource(const MessageResource&) = delete;
  MessageResource& operator=(const MessageResource&) = delete;

  /// The end of the last allocation, for Message::shrink. Deallocation does not lower it.
  [[nodiscard]] std::size_t used() const noexcept { return used_; }
  /// Where a receiver finds `address` in the message.
  [[nodiscard]] std::size_t offset_of(const void* address) const noexcept {
    return static_cast<std::size_t>(static_cast<const std::byte*>(address) - bytes_.data());
  }

 private:
  void* do_allocate(std::size_t size, std::size_t alignment) override {
    void* start = bytes_.data() + used_;
    std::size_t left = bytes_.size() - used_;
    if (std::align(alignment, size, start, left) == nullptr) throw std::bad_alloc();
    used_ = offset_of(start) + size;
    return start;
  }
  void do_deallocate(void* /*address*/, std::size_t /*size*/, std::size_t /*alignment*/) override {}
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }

  std::span<std::byte> bytes_;
  std::size_t used_ = 0;
};

}  // namespace shmbroker
