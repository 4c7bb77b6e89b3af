#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace shmbroker::detail {

/// Throws proto::Refusal, whose text does not name the file.
nlohmann::json load_config_json(const std::string& path);

}  // namespace shmbroker::detail
