#include <array>

#include "client/base/errors.hpp"
#include "client/c/handles.hpp"
#include "proto/names.hpp"

namespace shmbroker::c {
namespace {

// Of a fixed size, so that a full heap can be reported, and a thread's end runs nothing of this library.
thread_local std::array<char, 2048> last_error{};

static_assert(SHMB_MARK == static_cast<int>(Status::mark) && -SHMB_CLOSED == static_cast<int>(Errc::closed) &&
              -SHMB_UNREACHABLE == static_cast<int>(Errc::unreachable));

}  // namespace

void set_last_error(std::string_view text) noexcept {
  last_error[text.copy(last_error.data(), last_error.size() - 1)] = '\0';
}

shmb_status note_failure(const std::exception& failure) noexcept {
  set_last_error(failure.what());
  const auto* error = dynamic_cast<const Error*>(&failure);
  if (error == nullptr)
    return dynamic_cast<const std::bad_alloc*>(&failure) != nullptr ? SHMB_OUT_OF_MEMORY : SHMB_SYSTEM;
  switch (error->errc()) {
    case Errc::interrupted:
      return SHMB_INTERRUPTED;
    case Errc::timeout:
      return SHMB_TIMEOUT;
    case Errc::end_of_stream:
      return SHMB_END_OF_STREAM;
    case Errc::peer_lost:
      return SHMB_PEER_LOST;
    case Errc::mark:
      return SHMB_MARK;
    default:
      return static_cast<shmb_status>(-static_cast<int>(error->errc()));
  }
}

void throw_null() { detail::fail(Errc::invalid_argument, "a pointer is NULL; check each argument"); }

}  // namespace shmbroker::c

const char* shmb_last_error() { return shmbroker::c::last_error.data(); }

const char* shmb_status_name(shmb_status status) {
  // Each is a whole literal, and so ends with a zero.
  return status >= 0 ? to_string(static_cast<shmbroker::Status>(status)).data()
                     : shmbroker::proto::name_of(static_cast<shmbroker::Errc>(-status)).data();
}
