#pragma once

#include <filesystem>
#include <optional>

#include "io/machine.hpp"

namespace shmbroker::io {

struct DaemonOptions {
  std::filesystem::path socket{};  // unless a service manager passes one
  ConfigFile config{};
  /// A socket to whoever started a private daemon. The daemon writes a byte to it when ready, and at its end
  /// of file removes the control socket's folder and exits. No ordinary signal ends it, and once
  /// it has had one it also waits for its last client.
  std::optional<int> supervisor_fd{};
  /// After that end of file it stays for as long as any process is connected.
  bool stays_while_used = false;
};

/// Serves until SIGTERM or SIGINT, or says why it cannot. Returns the exit status.
int run_daemon(const DaemonOptions& options);

}  // namespace shmbroker::io
