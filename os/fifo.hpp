// A named pipe as a bell that epoll can watch. Unlike an eventfd, it is found by name, and each opener has
// a description of its own, so that no peer can make another's write block.
#pragma once

#include <string>

#include "os/fd.hpp"

namespace shmbroker::os {

/// Creates it for whoever holds `folder`, unless it is there.
void create_fifo(const Fd& folder, const std::string& name);

/// Opens both directions, which rules out SIGPIPE. An empty Fd, with errno, on failure.
Fd open_fifo(const Fd& folder, const std::string& name) noexcept;

/// Makes it readable. Async-signal-safe.
void ring_fifo(const Fd& fifo) noexcept;
void drain_fifo(const Fd& fifo) noexcept;

}  // namespace shmbroker::os
