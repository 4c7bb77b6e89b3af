#include "client/channel/wake_set.hpp"

#include <sys/epoll.h>

#include "os/fifo.hpp"

namespace shmbroker::detail {

WakeSet::WakeSet(const Client& client, proto::EndpointId endpoint)
    : epoll_(os::check(::epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor")),
      fifo_(os::open_fifo(client.folder(), proto::fifo_name(endpoint))) {
  os::check(fifo_.get(), "open the endpoint's pipe in the daemon's runtime folder");
  add(fifo_.get());
  add(client.interrupt_fd().get());
  watch(client.doorbell().get(), 0);  // its hang-up alone
}

void WakeSet::add(int fd) { watch(fd, EPOLLIN); }

void WakeSet::watch(int fd, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.fd = fd}};
  os::check(::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event), "watch a descriptor");
}

void WakeSet::remove(int fd) noexcept { ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

std::vector<int> WakeSet::ready() const {
  std::array<epoll_event, 64> events{};
  const int count = ::epoll_wait(epoll_.get(), events.data(), static_cast<int>(events.size()), 0);
  std::vector<int> fds;
  for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
    fds.push_back(event.data.fd);
  }
  return fds;
}

void WakeSet::ring() const noexcept { os::ring_fifo(fifo_); }

void WakeSet::quieten() const noexcept { os::drain_fifo(fifo_); }

}  // namespace shmbroker::detail
