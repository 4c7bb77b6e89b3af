// Streams of one trivially copyable type, each value with an optional tail of bytes. They block, throw and
// belong to one thread as the Sender or Receiver inside them does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <vector>

#include <shmbroker/export.hpp>
#include <shmbroker/session.hpp>

namespace shmbroker {
namespace detail {

/// `name` is the user's, or else `mangled` is spelled out.
SHMBROKER_API std::string describe_type(const std::optional<std::string>& name, const char* mangled,
                                        std::size_t size, std::size_t alignment);
[[noreturn]] SHMBROKER_API void throw_misfit(const Message& message, std::size_t size, std::size_t alignment);

template <class T>
ChannelOptions with_type(ChannelOptions options) {
  static_assert(std::is_trivially_copyable_v<T>, "another process reads these bytes as they are");
  options.type = describe_type(options.type, typeid(T).name(), sizeof(T), alignof(T));
  if (options.alignment.value_or(0) < alignof(T)) options.alignment = alignof(T);
  return options;
}

}  // namespace detail

/// A message that holds a T, and then a tail from the next multiple of 64 bytes. A Slot<const T> is for
/// reading.
template <class T>
class Slot {
 public:
  static constexpr std::size_t tail_offset = (sizeof(T) + 63) / 64 * 64;

  Slot() noexcept = default;
  /// Throws Errc::invalid_argument if the message is too short or misaligned for a T.
  explicit Slot(Message message) : message_(std::move(message)) {
    if (message_.size() < sizeof(T) || reinterpret_cast<std::uintptr_t>(bytes().data()) % alignof(T) != 0)
      detail::throw_misfit(message_, sizeof(T), alignof(T));
  }

  explicit operator bool() const noexcept { return static_cast<bool>(message_); }
  T& operator*() const { return *operator->(); }
  T* operator->() const { return std::launder(reinterpret_cast<T*>(bytes().data())); }
  [[nodiscard]] auto tail() const {
    return bytes().subspan(message_.size() < tail_offset ? message_.size() : tail_offset);
  }
  void shrink_tail(std::size_t size) { message_.shrink(size_with(size)); }

  /// To send it on, or to share it. Once shared, it can be read only through a Slot<const T>.
  [[nodiscard]] Message& message() noexcept { return message_; }

  static constexpr std::size_t size_with(std::size_t tail) {
    return tail == 0 ? sizeof(T) : (tail > SIZE_MAX - tail_offset ? SIZE_MAX : tail_offset + tail);
  }

 private:
  [[nodiscard]] auto bytes() const {
    if constexpr (std::is_const_v<T>) {
      return message_.bytes();
    } else {
      return message_.writable();
    }
  }

  mutable Message message_;
};

/// Opening throws Errc::conflict if the channel's type has another name, size or alignment. The name is the
/// C++ one, unless `options.type` gives another.
template <class T>
class Producer {
 public:
  Producer() noexcept = default;
  Producer(Session& session, std::string_view channel, const ChannelOptions& options = {})
      : out_(session.sender(channel, detail::with_type<T>(options))) {}

  /// The content is undefined.
  [[nodiscard]] Slot<T> allocate(std::size_t tail = 0) {
    return try_allocate(tail, Timeout::never()).value();
  }
  Result<Slot<T>> try_allocate(std::size_t tail, Timeout timeout) {
    Result<Message> message =
        out_.try_allocate(Slot<T>::size_with(tail), std::align_val_t{alignof(T)}, timeout);
    if (!message) return message.status();
    return Slot<T>(std::move(*message));
  }

  void send(Slot<T>&& slot) { out_.send(std::move(slot.message())); }
  Status try_send(Slot<T>& slot, Timeout timeout) { return out_.try_send(slot.message(), timeout); }
  /// Allocates, copies and sends.
  void send(const T& value) {
    Slot<T> slot = allocate();
    new (&*slot) T(value);
    send(std::move(slot));
  }

  void wait_for_receivers(std::size_t count) { out_.wait_for_receivers(count); }
  Status try_wait_for_receivers(std::size_t count, Timeout timeout) {
    return out_.try_wait_for_receivers(count, timeout);
  }
  /// Ends the transmission: consumers get Status::end_of_stream.
  void close() noexcept { out_.close(); }
  void abort() noexcept { out_.abort(); }
  [[nodiscard]] Sender& sender() noexcept { return out_; }

 private:
  Sender out_;
};

/// Opens as a Producer does. A message from an untyped Sender that cannot be a T throws
/// Errc::invalid_argument, and is released with those behind it in its batch.
template <class T>
class Consumer {
 public:
  Consumer() noexcept = default;
  Consumer(Session& session, std::string_view channel, const ChannelOptions& options = {})
      : in_(session.receiver(channel, detail::with_type<T>(options))) {}

  Result<Slot<const T>> receive() { return to_slot(in_.receive()); }
  Result<Slot<const T>> try_receive(Timeout timeout) { return to_slot(in_.try_receive(timeout)); }

  /// Waits for one, then fills the front of `slots`. Whatever they held is released first.
  Result<std::size_t> receive_batch(std::span<Slot<const T>> slots) {
    return to_slots(in_.receive_batch(room_for(slots)), slots);
  }
  Result<std::size_t> try_receive_batch(std::span<Slot<const T>> slots, Timeout timeout) {
    return to_slots(in_.try_receive_batch(room_for(slots), timeout), slots);
  }

  [[nodiscard]] std::uint64_t missed() const { return in_.missed(); }
  void close() noexcept { in_.close(); }
  [[nodiscard]] Receiver& receiver() noexcept { return in_; }

 private:
  static Result<Slot<const T>> to_slot(Result<Message> message) {
    if (!message) return message.status();
    return Slot<const T>(std::move(*message));
  }

  std::span<Message> room_for(std::span<Slot<const T>> slots) {
    for (Slot<const T>& slot : slots) slot = {};
    batch_.resize(slots.size());
    return batch_;
  }

  Result<std::size_t> to_slots(const Result<std::size_t>& count, std::span<Slot<const T>> slots) {
    try {
      for (std::size_t i = 0; i < *count; ++i) slots[i] = Slot<const T>(std::move(batch_[i]));
    } catch (...) {
      batch_.clear();
      throw;
    }
    return count;
  }

  Receiver in_;
  std::vector<Message> batch_;
};

}  // namespace shmbroker
