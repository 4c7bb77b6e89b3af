// Names of users and groups. A look-up may ask a directory service, so the daemon's loop makes none.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace shmbroker::os {

/// The id for a name or a decimal number.
std::optional<std::uint32_t> find_user(const std::string& name);
std::optional<std::uint32_t> find_group(const std::string& name);

/// The name for an id, or the id as a decimal number if it has none.
std::string user_name(std::uint32_t uid);
std::string group_name(std::uint32_t gid);

}  // namespace shmbroker::os
