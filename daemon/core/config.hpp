// The daemon's configuration, from the text of its file. docs/configuration.md is the reference.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "core/accounts.hpp"
#include "core/host.hpp"

namespace shmbroker::core {

constexpr std::size_t max_config_size = std::size_t{1} << 20U;

/// What the defaults follow.
struct Machine {
  std::uint64_t memory = 0;  // the least of its RAM and the daemon's cgroup limits
  std::uint64_t fds = 0;     // the daemon's limit on open files
  std::function<std::optional<std::uint32_t>(const std::string&)> find_user{};
};

struct Config {
  Limits limits{};
  std::optional<Severity> log_level{};
};

/// Throws proto::Refusal with the key and the cause.
Config parse_config(std::string_view file, const Machine& machine);

/// As a configuration file that means the same.
std::string to_text(const Config& config);

}  // namespace shmbroker::core
