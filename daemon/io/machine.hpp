#pragma once

#include <filesystem>
#include <optional>

#include "core/config.hpp"

namespace shmbroker::io {

/// Raises the soft limits that would get in the daemon's way, and reports what it then has.
core::Machine claim_machine();

/// Without a file, the defaults. Throws proto::Refusal with the file's name in the text.
core::Config load_config(const std::optional<std::filesystem::path>& file, const core::Machine& machine);

}  // namespace shmbroker::io
