// What stands behind the handles of shmbroker.h, and the frame that every C function runs in.
#pragma once

#include <shmbroker/shmbroker.h>

#include <shmbroker/error.hpp>
#include <shmbroker/session.hpp>

// NOLINTBEGIN(readability-identifier-naming): C's names
struct shmb_session : shmbroker::Session {};
struct shmb_sender : shmbroker::Sender {};
struct shmb_receiver : shmbroker::Receiver {};
struct shmb_region : shmbroker::Region {};
// NOLINTEND(readability-identifier-naming)

namespace shmbroker::c {

void set_last_error(std::string_view text) noexcept;
shmb_status note_failure(const std::exception& failure) noexcept;
[[noreturn]] void throw_null();

/// `call` gives a Status, or nothing. The unwinding of a cancelled thread is no std::exception, and passes.
template <class Call>
shmb_status guarded(Call call) {
  try {
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
      return SHMB_OK;
    } else {
      return static_cast<shmb_status>(call());
    }
  } catch (const std::exception& failure) {
    return note_failure(failure);
  }
}

template <class T>
T& given(T* pointer) {
  if (pointer == nullptr) throw_null();
  return *pointer;
}

inline std::string_view text_of(const char* text) { return &given(text); }

inline Timeout seconds(double timeout) {
  return timeout < 0 ? Timeout::never() : Timeout(std::chrono::duration<double>(timeout));
}

// An empty Message is all zeroes, and none points to itself.
static_assert(sizeof(shmb_message) == sizeof(Message));
static_assert(alignof(shmb_message) % alignof(Message) == 0);
inline Message& inside(shmb_message* message) { return given(reinterpret_cast<Message*>(message)); }
inline const Message& inside(const shmb_message* message) {
  return given(reinterpret_cast<const Message*>(message));
}
inline std::span<Message> inside(shmb_message* messages, std::size_t count) {
  return {count == 0 ? nullptr : &inside(messages), count};
}

/// The place is checked first, so that a bad one costs no message.
template <class T, class Call>
Status fill(T& place, Call call) {
  Result<T> result = call();
  if (result) place = std::move(*result);
  return result.status();
}

template <class Allocator>
shmb_status allocate(Allocator* allocator, std::size_t size, std::size_t alignment, double timeout,
                     shmb_message* message) {
  return guarded([&] {
    inside(message).reset();
    const Status status = fill(inside(message), [&] {
      return given(allocator).try_allocate(size, std::align_val_t{alignment}, seconds(timeout));
    });
    if (status == Status::timeout) set_last_error(allocator->explain_shortage());
    return status;
  });
}

template <class Handle, class Open>
shmb_status open_handle(Handle** handle, Open open) {
  return guarded([&] {
    Handle*& place = given(handle);
    place = new Handle{open()};
  });
}

}  // namespace shmbroker::c
