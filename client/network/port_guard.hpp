// Keeps a socket that retries from connecting to itself.
//
// The kernel picks the local port of each attempt from a range. If the peer is on this machine and its port
// lies in that range, one attempt is sooner or later given that very port. TCP then connects the socket to
// itself, and the peer cannot bind. The kernel passes over ports that any socket is bound to. So this binds
// one, at an address that nobody uses, and never listens. It does not keep a listener with SO_REUSEADDR away.
#pragma once

#include "client/network/socket.hpp"
#include "os/fd.hpp"

namespace shmbroker::detail {

/// Whether something listens at a TCP address of this machine. It does not notice the question.
bool is_port_taken(const transports::Address& address);

/// Gives no descriptor if the address is in no danger.
os::Fd guard_port(const transports::Address& address);

}  // namespace shmbroker::detail
