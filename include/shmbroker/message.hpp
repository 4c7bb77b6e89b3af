#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include <shmbroker/export.hpp>

namespace shmbroker {
namespace detail {
class Client;
class Local;
struct MessageAccess;

/// Counts the forks that led to this process. An object with another count is the parent's.
SHMBROKER_API extern std::uint32_t fork_count;
[[noreturn]] SHMBROKER_API void throw_forked();
}  // namespace detail

/// A reference to a buffer, in shared memory unless it is for or from a network, which returns when its last
/// message is destroyed. It may outlive its Session, and belongs to one thread at a time. share, slice, join
/// and split wait for the daemon when this client has more references than ever before; no other call blocks.
///
/// Of a multipart message, size(), bytes() and writable() give the first part. A Message that was sent, reset
/// or moved from is empty, which one of 0 bytes is not: it has no bytes, writable() throws Errc::read_only,
/// and a call that needs a buffer throws Errc::invalid_argument.
class SHMBROKER_API Message {
 public:
  class Parts;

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
  explicit operator bool() const noexcept { return fields_.client != nullptr || fields_.local != nullptr; }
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

  /// Says that a received message is done with although it is kept, as calibration data are. The death of
  /// this process then neither counts it as lost nor redelivers it. It stays readable. On a share, a slice or
  /// a split part, this is for the whole message that it came from, and on a joined message for all its
  /// parts. It does nothing to a message that was not received, and throws Errc::invalid_argument for an
  /// empty one.
  void acknowledge();

  /// Keeps the first `size` bytes. If it is writable, others get the pages of the rest when they need them.
  /// Throws Errc::invalid_argument if that would grow it, or if it is multipart.
  void shrink(std::size_t size);

  /// Another reference to the same bytes, or to some of them. From then on the buffer is read-only for all.
  /// slice throws Errc::invalid_argument for a range outside the message, or a multipart message.
  [[nodiscard]] Message share() const;
  [[nodiscard]] Message slice(std::size_t offset, std::size_t size) const;

  /// One message of up to 1,048,576 parts, which arrives whole or not at all. It empties `parts`, which are
  /// not multipart themselves; on failure they stay the caller's. More than 65,536 throw
  /// Errc::version_mismatch if the daemon or a client is of release 1.0.0, and cannot cross a network.
  [[nodiscard]] static Message join(std::span<Message> parts);
  /// 1 for an ordinary message, and 0 for an empty one.
  [[nodiscard]] std::size_t part_count() const;
  /// The sum of its parts' sizes.
  [[nodiscard]] std::uint64_t total_size() const;
  /// The bytes of each part, for a range-based for.
  [[nodiscard]] Parts parts() const;
  /// Empties this message into one for each part. `parts` has part_count() elements.
  /// The parts of a message that is shared, or may be redelivered, are read-only and keep all of it.
  void split(std::span<Message> parts);
  [[nodiscard]] std::vector<Message> split() {
    std::vector<Message> all(part_count());
    split(all);
    return all;
  }

  /// Lets go of the buffer now.
  void reset() noexcept {
    if (*this) release();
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
    std::uint8_t traits = 0;
    detail::Local* local = nullptr;  // in place of `client`, if it is not in shared memory
  };

  [[nodiscard]] std::span<std::byte> view() const {
    if (fields_.fork_count != detail::fork_count && *this) detail::throw_forked();
    return {fields_.data, fields_.size};
  }
  [[noreturn]] void throw_read_only() const;
  void release() noexcept;
  /// `cursor` starts at 0, and moves on to the next part.
  [[nodiscard]] std::span<const std::byte> next_part(std::uint64_t& cursor) const;

  mutable Fields fields_;  // sharing makes it read-only
};

/// Valid while its message stays as it is.
class Message::Parts {
 public:
  class Iterator {
   public:
    using value_type = std::span<const std::byte>;
    using difference_type = std::ptrdiff_t;

    value_type operator*() const { return bytes_; }
    Iterator& operator++() {
      if (--left_ != 0) bytes_ = message_->next_part(cursor_);
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return left_ == 0; }

   private:
    friend Parts;
    const Message* message_ = nullptr;
    std::size_t left_ = 0;
    std::uint64_t cursor_ = 0;
    value_type bytes_;
  };

  explicit Parts(const Message& message) : message_(&message) {}

  [[nodiscard]] Iterator begin() const {
    Iterator first;
    first.message_ = message_;
    first.left_ = message_->part_count() + 1;
    return ++first;
  }
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }

 private:
  const Message* message_;
};

inline Message::Parts Message::parts() const { return Parts(*this); }

}  // namespace shmbroker
