// TCP keep-alive, so that a peer whose machine vanishes is noticed. A process that is only stopped is not
// affected, since its kernel answers the probes.
#pragma once

#include <netinet/tcp.h>

#include <algorithm>

#include "client/network/own_sockets.hpp"
#include "os/inheritance.hpp"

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

/// For nng and libfabric, which neither set these times nor give out their descriptors. Call it after
/// listening, since accepted connections inherit the setting, or for each new connection.
inline void turn_on_keep_alive(const SocketSettings& settings) {
  if (settings.keep_alive.count() == 0 || settings.address.scheme != "tcp") return;
  const KeepAlive times(settings.keep_alive);
  os::each_open_fd([&](int fd) {
    if (!belongs_to(fd, settings.address)) return;
    const auto set = [&](int level, int option, int value) {
      ::setsockopt(fd, level, option, &value, sizeof value);
    };
    set(IPPROTO_TCP, TCP_KEEPIDLE, times.idle);
    set(IPPROTO_TCP, TCP_KEEPINTVL, times.interval);
    set(IPPROTO_TCP, TCP_KEEPCNT, KeepAlive::probes);
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
  });
}

}  // namespace shmbroker::transports
