#pragma once

#include <filesystem>
#include <optional>

namespace shmbroker::io {

struct DaemonOptions {
  std::filesystem::path socket{};
  std::optional<std::filesystem::path> config{};
  bool check_config = false;
  /// A socket to whoever started a private daemon. The daemon writes a byte to it when ready, and at its end
  /// of file removes the control socket's folder and exits.
  std::optional<int> supervisor_fd{};
};

/// Serves until SIGTERM or SIGINT. Throws if it cannot start.
void run_daemon(const DaemonOptions& options);

}  // namespace shmbroker::io
