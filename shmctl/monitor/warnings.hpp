// What an operator should look at in a session, although nothing waits for it yet.
#pragma once

#include <string>
#include <vector>

#include <shmbroker/node.hpp>

namespace shmctl {

/// Queues that nobody receives from, clients that are stopped, and shared buffers that seem to have leaked.
std::vector<std::string> warnings_of(const shmbroker::SessionInfo& session);

/// For a table.
inline std::string name_and_state(const shmbroker::ClientInfo& client) {
  return client.name + (client.is_stopped ? " (stopped)" : "");
}

}  // namespace shmctl
