#pragma once

#include <filesystem>
#include <optional>

#include "core/config.hpp"

namespace shmbroker::io {

/// Raises the soft limits that would get in the daemon's way, and reports what it then has.
core::Machine claim_machine();

struct ConfigFile {
  std::optional<std::filesystem::path> path{};
  bool optional = false;  // it need not exist
};

/// Without a file, the defaults. Throws proto::Refusal with the file's name in the text.
core::Config load_config(const ConfigFile& file, const core::Machine& machine);

}  // namespace shmbroker::io
