// TCP keep-alive, so that a peer whose machine vanishes is noticed. A process that is only stopped is not
// affected, since its kernel answers the probes.
#pragma once

#include <arpa/inet.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "client/network/socket.hpp"

namespace shmbroker::transports {

/// In seconds. The probes take the second half of the time.
struct KeepAlive {
  explicit KeepAlive(std::chrono::seconds limit)
      : interval(std::max(static_cast<int>(limit.count()) / (2 * probes), 1)),
        idle(std::clamp(static_cast<int>(limit.count()) - probes * interval, 1, 32767)) {}

  static constexpr int probes = 3;
  int interval;
  int idle;
};

/// Whether `fd` listens at the address, or is connected to it.
inline bool belongs_to(int fd, const Address& address) {
  sockaddr_in6 name{};  // has room for either family, whose ports lie at the same place
  socklen_t size = sizeof name;
  auto* const any = reinterpret_cast<sockaddr*>(&name);
  if ((address.binds ? ::getsockname : ::getpeername)(fd, any, &size) != 0 ||
      name.sin6_family != (address.is_ipv6() ? AF_INET6 : AF_INET) ||
      std::to_string(ntohs(name.sin6_port)) != address.port)
    return false;
  in6_addr host{};
  if (address.binds || ::inet_pton(name.sin6_family, address.place.c_str(), &host) != 1) return true;
  return address.is_ipv6()
             ? std::memcmp(&host, &name.sin6_addr, sizeof host) == 0
             : std::memcmp(&host, &reinterpret_cast<sockaddr_in*>(&name)->sin_addr, sizeof(in_addr)) == 0;
}

/// For nng and libfabric, which neither set these times nor give out their descriptors. Call it after
/// listening, since accepted connections inherit the setting, or for each new connection.
inline void turn_on_keep_alive(const SocketSettings& settings) {
  if (settings.keep_alive.count() == 0 || settings.address.scheme != "tcp") return;
  const KeepAlive times(settings.keep_alive);
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end; entry != end;
       entry.increment(error)) {
    const int fd = std::stoi(entry->path().filename());
    if (!belongs_to(fd, settings.address)) continue;
    const auto set = [&](int level, int option, int value) {
      ::setsockopt(fd, level, option, &value, sizeof value);
    };
    set(IPPROTO_TCP, TCP_KEEPIDLE, times.idle);
    set(IPPROTO_TCP, TCP_KEEPINTVL, times.interval);
    set(IPPROTO_TCP, TCP_KEEPCNT, KeepAlive::probes);
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
  }
}

}  // namespace shmbroker::transports
