#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

#include <shmbroker/export.hpp>

namespace shmbroker {

/// Why a call failed. The numbers are stable.
enum class Errc {
  invalid_argument = 1,  ///< A bad name, size or option, or an empty message.
  no_daemon,             ///< No daemon answered within the time-out.
  daemon_lost,           ///< The daemon has ended, and the session with it.
  version_mismatch,      ///< The daemon or a peer is of a release that lacks what was asked for.
  protocol_error,        ///< A control message was malformed.
  not_found,             ///< There is no such session, channel, user or group.
  permission_denied,     ///< The session or the daemon's socket is not open to this user.
  conflict,              ///< An option differs from the existing session, channel or region.
  in_use,                ///< The session has clients, the region has a creator, or the address is taken.
  too_large,             ///< The allocation can never fit.
  out_of_memory,         ///< The memory is in use, or the kernel has none.
  limit_exceeded,        ///< A quota, the node's budget or a fixed limit is used up.
  read_only,             ///< The message is not writable, or the client is read-only.
  closed,                ///< The object was closed or moved from.
  interrupted,           ///< interrupt() was called, on the Session or on this object.
  timeout,               ///< Result::value() was called on a time-out.
  end_of_stream,         ///< Result::value() was called at the end of the stream.
  peer_lost,             ///< Result::value() was called after a sender was lost.
  forked,                ///< The object belongs to the parent of this process.
  purged,                ///< The session was purged by force.
  corrupt,               ///< The session's control memory was overwritten.
  system,                ///< A system call failed.
  unavailable,  ///< The machine lacks the huge pages, NUMA node, locking or plugin that was asked for.
  unreachable,  ///< Nobody has answered at a channel's network address.
  mark,         ///< Result::value() was called at a mark.
};

SHMBROKER_API const std::error_category& error_category() noexcept;

inline std::error_code make_error_code(Errc errc) noexcept {
  return {static_cast<int>(errc), error_category()};
}

/// What every failure throws. The text says what happened, with the figures, and what to do.
class SHMBROKER_API Error : public std::system_error {
 public:
  Error(Errc errc, const std::string& text);

  [[nodiscard]] Errc errc() const noexcept { return static_cast<Errc>(code().value()); }
  [[nodiscard]] const char* what() const noexcept override;

 private:
  std::runtime_error text_;  // a string whose copy cannot throw
};

}  // namespace shmbroker

template <>
struct std::is_error_code_enum<shmbroker::Errc> : std::true_type {};
