// Who is connected to a ZeroMQ socket, from its monitor. inproc has no such events, so there the sockets of
// this process count each other.
#pragma once

#include <set>

#include "client/network/socket.hpp"

namespace shmbroker::detail {

/// Closes at once.
struct CloseZeromq {
  void operator()(void* socket) const noexcept;
};
using ZeromqHandle = std::unique_ptr<void, CloseZeromq>;
/// Throws Error.
ZeromqHandle make_zeromq_socket(void* context, int type);
int fd_of(const ZeromqHandle& socket);

class ZeromqPeers {
 public:
  /// Before the socket binds or connects.
  ZeromqPeers(void* context, void* socket, const transports::Address& address);
  ZeromqPeers(const ZeromqPeers&) = delete;
  ZeromqPeers& operator=(const ZeromqPeers&) = delete;
  ~ZeromqPeers();

  transports::Peers look();
  [[nodiscard]] int fd() const { return fd_of(monitor_); }
  /// Whether the kernel still has bytes that a peer has yet to take.
  [[nodiscard]] bool is_kernel_busy() const;

 private:
  void* socket_;
  transports::Address address_;
  ZeromqHandle monitor_;
  std::set<int> connections_;
  transports::Peers peers_;
  std::uint64_t gone_before_ = 0;  // inproc peers that left before this socket came
};

}  // namespace shmbroker::detail
