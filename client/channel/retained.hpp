#pragma once

#include <vector>

#include "client/memory/message_access.hpp"

namespace shmbroker::detail {

/// For a receiver that has just been opened: what its channel retains, newest first. Its links go on from
/// there with no gap and no duplicate. proto/retention.hpp says how.
std::vector<Message> fetch_retained(Endpoint& receiver);

}  // namespace shmbroker::detail
