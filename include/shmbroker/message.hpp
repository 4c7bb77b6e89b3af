#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <shmbroker/export.hpp>

namespace shmbroker {
namespace detail {
class Client;
struct MessageAccess;

/// Counts the forks that led to this process. An object with another count is the parent's.
SHMBROKER_API extern std::uint32_t fork_count;
[[noreturn]] SHMBROKER_API void throw_forked();
}  // namespace detail

/// The sole owner of a 64-byte aligned buffer in shared memory, which returns when the message is destroyed.
/// It may outlive its Session, and belongs to one thread at a time. No call blocks.
class SHMBROKER_API Message {
 public:
  Message() noexcept = default;
  Message(Message&& other) noexcept : fields_(std::exchange(other.fields_, {})) {}
  Message& operator=(Message&& other) noexcept {
    if (this != &other) {
      reset();
      fields_ = std::exchange(other.fields_, {});
    }
    return *this;
  }
  ~Message() { reset(); }

  /// False once sent, reset or moved from. A message of 0 bytes is true.
  explicit operator bool() const noexcept { return fields_.client != nullptr; }
  [[nodiscard]] std::size_t size() const noexcept { return fields_.size; }

  /// Throws Errc::forked in a forked child, where the memory is not mapped.
  [[nodiscard]] std::span<const std::byte> bytes() const { return view(); }

  [[nodiscard]] bool is_writable() const noexcept { return fields_.writable; }
  /// Throws Errc::read_only unless is_writable().
  [[nodiscard]] std::span<std::byte> writable() {
    if (!fields_.writable) throw_read_only();
    return view();
  }

  /// How many receivers died holding this message before. See ChannelOptions::redeliver.
  [[nodiscard]] unsigned redeliveries() const noexcept { return fields_.redeliveries; }

  /// Keeps the first `size` bytes. The rest returns with the message.
  /// Throws Errc::invalid_argument if that would grow it.
  void shrink(std::size_t size);

  /// Releases the buffer now.
  void reset() noexcept {
    if (fields_.client != nullptr) release();
  }

 private:
  friend detail::MessageAccess;

  struct Fields {
    std::byte* data = nullptr;
    std::size_t size = 0;
    detail::Client* client = nullptr;
    std::uint64_t handle = 0;
    std::uint32_t fork_count = 0;
    std::uint16_t redeliveries = 0;
    bool writable = false;
    std::uint64_t reserved = 0;
  };

  [[nodiscard]] std::span<std::byte> view() const {
    if (fields_.fork_count != detail::fork_count && fields_.client != nullptr) detail::throw_forked();
    return {fields_.data, fields_.size};
  }
  [[noreturn]] void throw_read_only() const;
  void release() noexcept;

  Fields fields_;
};

}  // namespace shmbroker
