#include "client/memory/local.hpp"

#include <bit>
#include <cstdlib>

#include "client/memory/sharing.hpp"

namespace shmbroker::detail {

Message Local::make(Local* local, std::span<std::byte> bytes, bool writable) {
  Message message;
  MessageAccess::fields(message) = {.data = bytes.data(),
                                    .size = bytes.size(),
                                    .fork_count = fork_count,
                                    .writable = writable,
                                    .traits = writable ? std::uint8_t{0} : proto::frozen,
                                    .local = local};
  return message;
}

Message Local::allocate(std::size_t size, std::size_t alignment) {
  // With malloc, a buffer of a size that was freed before is reused; with aligned_alloc it often is not.
  void* memory = size > proto::max_session_size ? nullptr : std::malloc(size + alignment);
  if (memory == nullptr)
    fail(Errc::out_of_memory, "cannot allocate ", proto::format_size(size),
         " of private memory; send smaller messages");
  return wrap({static_cast<std::byte*>(memory) + -reinterpret_cast<std::uintptr_t>(memory) % alignment, size},
              true, memory, std::free);
}

Message Local::wrap(std::span<std::byte> bytes, bool writable, void* context, Free free) {
  std::unique_ptr<void, Free> owned(context, free);
  auto* local = new Local;
  local->context_ = owned.release();
  local->free_ = free;
  return make(local, bytes, writable);
}

void* Local::context_of(const Message& message, Free free) {
  const Local* local = MessageAccess::fields(message).local;
  return local != nullptr && local->free_ == free && local->references_.load(proto::acquire) == 1
             ? local->context_
             : nullptr;
}

void Local::disown(Message& message) noexcept {
  MessageAccess::fields(message).local->free_ = nullptr;
  message.reset();
}

Message Local::join(std::span<Message> parts) {
  auto local = std::make_unique<Local>();
  local->parts_.assign(std::make_move_iterator(parts.begin()), std::make_move_iterator(parts.end()));
  const MessageAccess::Fields& first = MessageAccess::fields(local->parts_.front());
  Message whole = make(local.release(), {first.data, first.size}, first.writable);
  MessageAccess::fields(whole).traits = proto::multipart;
  return whole;
}

Message Local::slice(const Message& whole, std::size_t offset, std::size_t size) {
  freeze(whole);
  const MessageAccess::Fields& fields = MessageAccess::fields(whole);
  fields.local->references_.fetch_add(1, proto::relaxed);
  Message slice = make(fields.local, {fields.data + offset, size}, false);
  MessageAccess::fields(slice).traits = fields.traits;
  return slice;
}

void Local::split(Message& whole, std::span<Message> parts) {
  Local& local = *MessageAccess::fields(whole).local;
  if ((MessageAccess::fields(whole).traits & proto::frozen) == 0) {
    std::ranges::move(local.parts_, parts.begin());
    return;
  }
  const std::lock_guard lock(local.sharing_);
  std::ranges::transform(local.parts_, parts.begin(), &Message::share);
}

void Local::drop() noexcept {
  if (references_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  if (free_ != nullptr) free_(context_);
  delete this;
}

void check_alignment(std::string_view subject, std::size_t alignment) {
  if (!std::has_single_bit(alignment) || alignment > proto::huge_page_size)
    fail(Errc::invalid_argument, subject, "cannot align to ", alignment,
         " bytes; give a power of two up to 2 MiB");
}

}  // namespace shmbroker::detail
