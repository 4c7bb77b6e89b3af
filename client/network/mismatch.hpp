// A socket that names no transport is on shmem here, and on zeromq in FairMQ. Two such peers never meet.
#pragma once

#include "client/network/channel_config.hpp"
#include "client/network/session_log.hpp"

namespace shmbroker::detail {

/// For an end in shared memory that has an address. It warns once if its peer seems to be on a network: as
/// soon as something listens at that address, or else when it has waited for a peer for some seconds.
void watch_for_mismatch(Pollable& end, const SocketConfig& socket, const transports::Address& address,
                        const std::shared_ptr<SessionLog>& log);

}  // namespace shmbroker::detail
