// How enumerators are spelled in control messages, stored state and errors: by name, in declaration order.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <shmbroker/error.hpp>
#include <shmbroker/options.hpp>

namespace shmbroker::proto {

enum class Role : std::uint8_t { allocator, sender, receiver, creator };

template <class... Names>
constexpr auto spellings(Names... names) {
  return std::array<std::string_view, sizeof...(Names)>{names...};
}

constexpr auto names_of(Role /*tag*/) { return spellings("allocator", "sender", "receiver", "creator"); }
constexpr auto names_of(Pattern /*tag*/) { return spellings("queue", "broadcast", "request"); }
constexpr auto names_of(HugePages /*tag*/) { return spellings("none", "any", "pool", "transparent"); }
constexpr auto names_of(Transport /*tag*/) { return spellings("shmem", "zeromq", "nanomsg", "ofi"); }
constexpr auto names_of(Link /*tag*/) { return spellings("zeromq", "ring"); }
constexpr auto names_of(Framing /*tag*/) { return spellings("to_wake", "every_handle"); }
constexpr auto names_of(Errc /*tag*/) {
  return spellings("ok", "invalid_argument", "no_daemon", "daemon_lost", "version_mismatch", "protocol_error",
                   "not_found", "permission_denied", "conflict", "in_use", "too_large", "out_of_memory",
                   "limit_exceeded", "read_only", "closed", "interrupted", "timeout", "end_of_stream",
                   "peer_lost", "forked", "purged", "corrupt", "system", "unavailable", "unreachable",
                   "mark");
}
static_assert(names_of(Errc{}).size() == static_cast<std::size_t>(Errc::mark) + 1);

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  const auto names = names_of(value);
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names.at(index) : "unknown";
}

}  // namespace shmbroker::proto
