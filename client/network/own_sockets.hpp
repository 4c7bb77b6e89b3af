// Finds the kernel's sockets behind an address. libzmq, nng and libfabric do not give out their descriptors.
// Nothing here allocates or locks, so that a forked child can ask.
#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/un.h>

#include <charconv>
#include <cstring>

#include "client/network/socket.hpp"

namespace shmbroker::transports {

inline bool has_path(const sockaddr_un& name, const Address& address) {
  const auto file_of = [](std::string_view path) { return path.substr(path.rfind('/') + 1); };
  const char* const start = static_cast<const char*>(name.sun_path);
  if (address.place.starts_with('@'))
    return *start == '\0' && start + 1 == std::string_view(address.place).substr(1);
  // A connection has the path as its listener spelled it.
  return address.binds ? start == address.place : file_of(start) == file_of(address.place);
}

/// The ports of both families lie at the same place.
inline bool has_host_and_port(const sockaddr_in6& name, const Address& address) {
  std::uint16_t port = 0;
  std::from_chars(address.port.data(), address.port.data() + address.port.size(), port);
  if (ntohs(name.sin6_port) != port) return false;
  in6_addr host{};
  if (!address.host_name.empty() || ::inet_pton(name.sin6_family, address.place.c_str(), &host) != 1 ||
      IN6_IS_ADDR_UNSPECIFIED(&host))
    return true;
  return address.is_ipv6() ? std::memcmp(&host, &name.sin6_addr, sizeof host) == 0
                           : std::memcmp(&host, &reinterpret_cast<const sockaddr_in*>(&name)->sin_addr,
                                         sizeof(in_addr)) == 0;
}

/// Whether `fd` listens at the address or was accepted there, or else connects to it without blocking.
inline bool belongs_to(int fd, const Address& address) {
  const auto option = [fd](int which) {
    int value = -1;
    socklen_t size = sizeof value;
    ::getsockopt(fd, SOL_SOCKET, which, &value, &size);
    return value;
  };
  const int family = address.scheme == "ipc" ? AF_UNIX : (address.is_ipv6() ? AF_INET6 : AF_INET);
  if (address.scheme == "inproc" || option(SO_DOMAIN) != family || option(SO_TYPE) != SOCK_STREAM)
    return false;
  if (!address.binds && (::fcntl(fd, F_GETFL) & O_NONBLOCK) == 0) return false;

  sockaddr_storage name{};
  socklen_t size = family == AF_UNIX ? sizeof(sockaddr_un)
                                     : (family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
  auto* const any = reinterpret_cast<sockaddr*>(&name);
  if (address.binds) {
    ::getsockname(fd, any, &size);
  } else if (::getpeername(fd, any, &size) != 0) {
    ::getsockopt(fd, SOL_SOCKET, SO_PEERNAME, any,
                 &size);  // which also knows of one that is not yet connected
  }
  if (name.ss_family != family) return false;
  return family == AF_UNIX ? has_path(reinterpret_cast<const sockaddr_un&>(name), address)
                           : has_host_and_port(reinterpret_cast<const sockaddr_in6&>(name), address);
}

}  // namespace shmbroker::transports
