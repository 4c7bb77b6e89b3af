// How failures inside the SDK become the public Error.
#pragma once

#include <string>
#include <string_view>

#include <shmbroker/error.hpp>
#include <shmbroker/options.hpp>
#include <shmbroker/result.hpp>

#include "proto/text.hpp"

namespace shmbroker::detail {

template <class... Parts>
[[noreturn]] void fail(Errc errc, const Parts&... parts) {
  throw Error(errc, proto::text(parts...));
}

/// Rethrows the exception being handled as an Error whose text starts with `subject`.
[[noreturn]] void rethrow_about(std::string_view subject);

template <class Call>
auto about(std::string_view subject, Call call) {
  try {
    return call();
  } catch (const std::runtime_error&) {
    rethrow_about(subject);
  }
}

inline std::string session_subject(std::string_view name) {
  return "session " + proto::quote(name.substr(0, proto::max_name_size)) + ": ";
}

/// For a blocking call, whose only other outcome is an interrupt.
inline void require_ok(Status status) {
  if (status != Status::ok) throw_status(status);
}

// A call that does not suit the channel's pattern.
[[noreturn]] void throw_no_replies(std::string_view subject, Pattern pattern);
[[noreturn]] void throw_needs_request(std::string_view subject);
[[noreturn]] void throw_no_request(std::string_view subject);

[[noreturn]] void throw_needs_shmem(std::string_view subject, std::string_view feature);
[[noreturn]] void throw_old_daemon(std::string_view subject, std::string_view feature);
[[noreturn]] void throw_closed(std::string_view what);

}  // namespace shmbroker::detail
