#include "client/member/wake_set.hpp"

#include <sys/epoll.h>

#include "os/fifo.hpp"

namespace shmbroker::detail {

WakeSet::WakeSet(const Client& client, proto::EndpointId endpoint)
    : fifo_(os::open_fifo(client.folder(), proto::fifo_name(endpoint))) {
  os::check(fifo_.get(), "open the endpoint's pipe in the daemon's runtime folder");
  add(fifo_.get());
  add(client.interruption().fd());
  epoll_.add(client.doorbell().get(), 0);  // its hang-up alone
}

std::vector<int> WakeSet::ready() const {
  std::array<epoll_event, 64> events{};
  const int count = os::restarting(
      [&] { return ::epoll_wait(epoll_.fd(), events.data(), static_cast<int>(events.size()), 0); });
  std::vector<int> fds;
  for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
    fds.push_back(event.data.fd);
  }
  return fds;
}

void WakeSet::ring() const noexcept { os::ring_fifo(fifo_); }

void WakeSet::quieten() const noexcept { os::drain_fifo(fifo_); }

}  // namespace shmbroker::detail
