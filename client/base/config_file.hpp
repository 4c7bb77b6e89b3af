#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "proto/config_text.hpp"

namespace shmbroker::detail {

/// Throws proto::Refusal, whose text does not name the file.
nlohmann::json load_config_json(const std::string& path, proto::KeyTest is_ignored = nullptr);

}  // namespace shmbroker::detail
