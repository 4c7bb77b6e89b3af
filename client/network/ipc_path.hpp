// Whether an ipc address is taken. Neither library can be left to find that out: libzmq takes the path away
// from its listener, and nng tries a connection, after which a listener of nng 1.5 may accept no more.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>

#include "client/network/socket.hpp"
#include "os/fd.hpp"

namespace shmbroker::transports {

/// Asks with a socket of the wrong type, which the kernel turns down without the listener's noticing.
inline bool is_path_taken(const Address& address) {
  sockaddr_un path{.sun_family = AF_UNIX, .sun_path = {}};
  address.place.copy(static_cast<char*>(path.sun_path), sizeof path.sun_path - 1);
  const os::Fd probe(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return ::connect(probe.get(), reinterpret_cast<const sockaddr*>(&path), sizeof path) == 0 ||
         errno == EPROTOTYPE;
}

inline void refuse_taken_path(const Address& address) {
  if (address.binds && address.scheme == "ipc" && is_path_taken(address))
    refuse_address(address, true, "Address already in use");
}

}  // namespace shmbroker::transports
