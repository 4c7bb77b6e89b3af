// Who is connected to a ZeroMQ socket, from its monitor. inproc has no such events, so there the sockets of
// this process count each other.
#pragma once

#include <map>
#include <set>
#include <utility>

#include "client/base/zeromq.hpp"
#include "client/network/socket.hpp"

namespace shmbroker::detail {

inline bool owes_delivery(const transports::SocketSettings& settings) {
  using transports::SocketType;
  return settings.type == SocketType::push || settings.type == SocketType::pair ||
         (settings.type == SocketType::pub && !settings.lossy);
}

class ZeromqPeers {
 public:
  /// Before the socket binds or connects.
  ZeromqPeers(ZmqContext& context, void* socket, const transports::SocketSettings& settings);
  ZeromqPeers(const ZeromqPeers&) = delete;
  ZeromqPeers& operator=(const ZeromqPeers&) = delete;
  ~ZeromqPeers();

  transports::Peers look();
  [[nodiscard]] int fd() const { return monitor_.fd(); }
  /// What the kernel still has that peers have yet to take.
  [[nodiscard]] std::uint64_t bytes_in_kernel() const;

  /// Whether a TCP connection has ended with bytes that its peer never acknowledged, since the last call.
  bool take_stranded() { return std::exchange(has_stranded_, false); }

  // For a pair with a gate. No event says which connection asks at the gate, so the one that is let in counts
  // as open until all that were open then have closed.
  void note_admission() { admitted_ = connections_; }
  [[nodiscard]] bool has_admitted_one() const { return !admitted_.empty(); }

 private:
  void watch_kernel();

  void* socket_;
  transports::Address address_;
  ZmqHandle monitor_;
  std::vector<os::Claim> claims_;  // of the monitor's other end
  std::set<int> connections_;
  /// libzmq closes a connection as it ends. A second descriptor keeps the kernel's count of what was left.
  std::map<int, os::Fd> duplicates_;
  bool watches_kernel_;
  bool has_stranded_ = false;
  std::set<int> admitted_;
  transports::Peers peers_;
  std::uint64_t gone_before_ = 0;  // inproc peers that left before this socket came
};

}  // namespace shmbroker::detail
