// Messages that are not one ticket: private memory, a transport's buffer, or parts from several places.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include <shmbroker/message.hpp>

namespace shmbroker::detail {

class Local {
 public:
  using Free = void (*)(void* context);

  /// Throws Errc::out_of_memory.
  static Message allocate(std::size_t size, std::size_t alignment = 64);
  /// `free` runs with the last reference, or at once if this throws.
  static Message wrap(std::span<std::byte> bytes, bool writable, void* context, Free free);
  /// If the message is the one reference to a buffer that was wrapped with `free`, returns its context.
  static void* context_of(const Message& message, Free free);
  /// Empties such a message, and leaves the buffer to the caller.
  static void disown(Message& message) noexcept;

  /// The caller has checked the parts.
  static Message join(std::span<Message> parts);
  /// `whole` is local.
  static Message slice(const Message& whole, std::size_t offset, std::size_t size);
  static void split(Message& whole, std::span<Message> parts);

  [[nodiscard]] const std::vector<Message>& parts() const { return parts_; }
  [[nodiscard]] std::vector<Message>& parts() { return parts_; }
  /// For a change to the parts of a message that is shared.
  [[nodiscard]] std::unique_lock<std::mutex> lock_parts() { return std::unique_lock(sharing_); }
  void drop() noexcept;

 private:
  static Message make(Local* local, std::span<std::byte> bytes, bool writable);

  std::atomic<std::size_t> references_{1};
  void* context_ = nullptr;
  Free free_ = nullptr;
  std::vector<Message> parts_;
  std::mutex sharing_;  // of the parts, whose references may be on several threads
};

void check_alignment(std::string_view subject, std::size_t alignment);

}  // namespace shmbroker::detail
