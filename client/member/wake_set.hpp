#pragma once

#include <cstdint>
#include <vector>

#include "client/member/client.hpp"

namespace shmbroker::detail {

/// An epoll descriptor that is readable when an endpoint has something to look at: its pipe was rung, the
/// session was interrupted, the daemon is gone, or a descriptor that was added is readable.
class WakeSet {
 public:
  WakeSet(const Client& client, proto::EndpointId endpoint);

  [[nodiscard]] int fd() const { return epoll_.fd(); }

  void add(int fd) { epoll_.add(fd); }
  void remove(int fd) noexcept { epoll_.remove(fd); }
  /// Some of the descriptors that are readable now.
  [[nodiscard]] std::vector<int> ready() const;

  void ring() const noexcept;
  void quieten() const noexcept;

 private:
  os::Epoll epoll_;
  os::Fd fifo_;
};

}  // namespace shmbroker::detail
