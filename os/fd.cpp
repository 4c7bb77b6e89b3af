#include "os/fd.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <system_error>
#include <vector>

#include "os/timespec.hpp"

namespace shmbroker::os {

void throw_errno(std::string_view action) {
  const int code = errno;
  throw std::system_error(code, std::generic_category(), "cannot " + std::string(action));
}

void Fd::reset(int fd) noexcept {
  if (fd_ >= 0) ::close(fd_);
  fd_ = fd;
}

Fd Fd::duplicate() const { return Fd(check(::fcntl(fd_, F_DUPFD_CLOEXEC, 0), "duplicate a descriptor")); }

Fd Fd::reopen(int flags) const {
  return Fd(check(::open(path().c_str(), flags | O_CLOEXEC), "reopen a descriptor through /proc"));
}

std::string Fd::path() const { return "/proc/thread-self/fd/" + std::to_string(fd_); }

int poll_until(int fd, short events, Clock::time_point deadline) {
  pollfd entry{.fd = fd, .events = events, .revents = 0};
  check(restarting([&] {
          const auto now = Clock::now();
          const timespec left = to_timespec(deadline > now ? deadline - now : Clock::duration::zero());
          return ::ppoll(&entry, 1, deadline == Clock::time_point::max() ? nullptr : &left, nullptr);
        }),
        "poll");
  return entry.revents;
}

bool has_spare_fds(const Fd& any, std::size_t count) {
  std::vector<Fd> probes(count);
  for (Fd& probe : probes) {
    probe.reset(::fcntl(any.get(), F_DUPFD_CLOEXEC, 0));
    if (!probe) return false;
  }
  return true;
}

}  // namespace shmbroker::os
