#include <shmbroker/text.hpp>

#include "client/base/errors.hpp"
#include "proto/messages.hpp"

namespace shmbroker {

std::uint64_t parse_size(std::string_view text) {
  return detail::about("", [&] { return proto::parse_size(text); });
}

std::string format_size(std::uint64_t bytes) { return proto::format_size(bytes); }

std::string quote(std::string_view text) { return proto::quote(text); }

std::string_view version() noexcept { return proto::release_name; }

#ifdef SHMBROKER_LAYOUT_CHECK
bool SHMBROKER_LAYOUT_CHECK() noexcept { return true; }
#endif

}  // namespace shmbroker
