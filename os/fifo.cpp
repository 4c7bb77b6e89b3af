#include "os/fifo.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

namespace shmbroker::os {

void create_fifo(const Fd& folder, const std::string& name) {
  if (::mkfifoat(folder.get(), name.c_str(), 0666) < 0 && errno != EEXIST) {
    throw_errno("create a pipe in the runtime folder");
  }
  check(::fchmodat(folder.get(), name.c_str(), 0666, 0), "open a pipe to its clients");
}

Fd open_fifo(const Fd& folder, const std::string& name) noexcept {
  cover_standard_fds();
  return Fd(restarting(
      [&] { return ::openat(folder.get(), name.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW); }));
}

void ring_fifo(const Fd& fifo) noexcept {
  // A full pipe is readable already.
  restarting([&] { return ::write(fifo.get(), "", 1); });
}

void drain_fifo(const Fd& fifo) noexcept {
  std::array<char, 256> sink{};
  while (restarting([&] { return ::read(fifo.get(), sink.data(), sink.size()); }) == std::ssize(sink)) {
  }
}

}  // namespace shmbroker::os
