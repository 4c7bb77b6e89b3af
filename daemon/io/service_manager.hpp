// What a service manager such as systemd does for the daemon. Without one, every call does nothing.
#pragma once

#include <map>
#include <string>

#include "os/fd.hpp"

namespace shmbroker::io {

/// The descriptors that came with this start, by name.
std::map<std::string, os::Fd> inherited_fds();

/// Keeps a descriptor across restarts. Throws std::system_error if the manager cannot be told.
void store_fd(const std::string& name, const os::Fd& fd);
void remove_stored_fd(const std::string& name) noexcept;

/// Whether stored descriptors may outlive this process.
bool has_service_manager();
void notify_ready();

}  // namespace shmbroker::io
