// What a service manager such as systemd does for the daemon. Without one, every call does nothing.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "core/host.hpp"
#include "os/fd.hpp"

namespace shmbroker::io {

/// What came with this start.
struct Inheritance {
  os::Fd listener{};               // by socket activation
  std::filesystem::path socket{};  // where that listens
  std::map<std::string, os::Fd> stored{};
  os::Fd config{};  // the last that was in effect
};

/// Throws core::UnknownState, or proto::Refusal for a listener of the wrong kind.
Inheritance inherit();

/// Keeps a descriptor across restarts, in place of one of the same name. The name has fewer than 128 bytes.
/// Throws std::system_error if the manager cannot be told, or keeps FdStore::capacity already.
void store_fd(const std::string& name, const os::Fd& fd);
void remove_stored_fd(const std::string& name) noexcept;
/// All but the configuration.
void remove_stored_fds() noexcept;
/// Throws std::system_error.
void store_config(const std::string& text);

/// Whether stored descriptors may outlive this process.
bool has_service_manager();
/// What the environment says of the manager.
core::Service find_service();
/// Lines as sd_notify(3) has them. Returns 0, or the errno.
int notify(std::string_view lines, const os::Fd& attached = {}) noexcept;
/// How often the manager wants to hear that the loop turns, if it does.
std::optional<std::chrono::microseconds> watchdog_interval();
void notify_ready();
void notify_stopping();
/// One line for `systemctl status`.
void notify_status(std::string line);

}  // namespace shmbroker::io
