// libfabric's tcp provider opens its descriptors without close-on-exec, and tells of only one for each
// queue. That one is an epoll, so /proc lists the others as its members.
#pragma once

#include <vector>

#include "os/fd.hpp"

namespace shmbroker::transports::ofi {

/// For a queue that was just opened: keeps the descriptors that live as long as it from children and from
/// programs that are started. The result must end before the queue.
std::vector<os::Claim> claim_queue(int wait_fd);

/// After a queue may have got new sockets: keeps those from programs that are started. It also makes them
/// non-blocking, or a peer that stops in the middle of its greeting would stop the thread.
void guard_sockets(int wait_fd);

/// Shuts down the sockets of a queue, and returns their number. The provider closes one that has not greeted
/// only when it sees that one end.
std::size_t shut_sockets(int wait_fd);

}  // namespace shmbroker::transports::ofi
