// The checks of `shmctl doctor`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "monitor/sample.hpp"

namespace shmctl {

struct Finding {
  /// A note is about something optional; a warning, about what will go wrong under load or at a restart.
  enum class Level : std::uint8_t { ok, note, warning, failure };
  Level level = Level::ok;
  std::string check{};
  std::string detail{};
  std::string remedy{};
};
using Findings = std::vector<Finding>;

/// The socket, versions, quotas and sessions. Returns the daemon's answer, if it gave one.
std::optional<shmbroker::NodeInfo> check_daemon(Findings& findings);

/// This process's limits and the kernel's settings, against what the daemon allows.
void check_host(Findings& findings, const std::optional<shmbroker::NodeInfo>& node);

}  // namespace shmctl
