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
  if (const int old = release(); old >= 0) {
    const Uncancellable whole;
    ::close(old);
  }
  claim_ = Claim(fd);
}

Fd Fd::duplicate() const { return Fd(check(::fcntl(get(), F_DUPFD_CLOEXEC, 0), "duplicate a descriptor")); }

Fd Fd::reopen(int flags) const {
  return Fd(check(::open(path().c_str(), flags | O_CLOEXEC), "reopen a descriptor through /proc"));
}

std::string Fd::path() const { return "/proc/thread-self/fd/" + std::to_string(get()); }

int poll_until(int fd, short events, Clock::time_point deadline) {
  pollfd entry{.fd = fd, .events = events, .revents = 0};
  int result = 0;
  Clock::time_point end;
  do {
    sleep_cancellably([&] {
      const auto now = Clock::now();
      end = end_of_sleep(now, deadline);
      const timespec left = to_timespec(end > now ? end - now : Clock::duration::zero());
      result = ::ppoll(&entry, 1, end == Clock::time_point::max() ? nullptr : &left, nullptr);
    });
  } while (result < 0 ? errno == EINTR : result == 0 && end != deadline);
  check(result, "poll");
  return entry.revents;
}

std::vector<int> spare_fds(std::size_t count) {
  cover_standard_fds();
  const Uncancellable whole;
  std::vector<Fd> probes(count);
  std::vector<int> numbers;
  for (Fd& probe : probes) {
    probe.reset(::open("/", O_PATH | O_CLOEXEC));
    if (!probe) throw_errno("find " + std::to_string(count) + " spare descriptors");
    numbers.push_back(probe.get());
  }
  return numbers;
}

void cover_standard_fds() noexcept {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) >= 0) continue;
    Fd cover(restarting([] { return ::open("/dev/null", O_PATH | O_CLOEXEC); }));
    if (cover.get() <= STDERR_FILENO) static_cast<void>(cover.release());
  }
}

}  // namespace shmbroker::os
