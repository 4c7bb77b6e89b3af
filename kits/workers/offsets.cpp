#include "workers/offsets.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <shmbroker/text.hpp>

#include "os/inheritance.hpp"
#include "workers/plan.hpp"

namespace shmbroker::workers::detail {
namespace {

/// A file that stands at its end and has nothing to be read from is a log. With an offset each, workers would
/// overwrite each other's lines.
bool is_log(int flags, off_t offset, off_t size) {
  const int access = flags & O_ACCMODE;
  return (flags & O_APPEND) == 0 && offset == size && (access == O_WRONLY || (access == O_RDWR && size == 0));
}

}  // namespace

Offsets::Offsets() {
  os::each_open_fd([&](int fd) {
    struct stat file {};
    if (fd <= STDERR_FILENO || ::fstat(fd, &file) != 0 ||
        (!S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode) && !S_ISBLK(file.st_mode)))
      return;
    const off_t offset = ::lseek(fd, 0, SEEK_CUR);
    if (offset >= 0 && !is_log(::fcntl(fd, F_GETFL), offset, file.st_size)) places_.push_back({fd, offset});
  });
}

void Offsets::take_own() const {
  constexpr int lasting = O_ACCMODE | O_APPEND | O_NONBLOCK | O_DIRECT | O_SYNC | O_DSYNC;
  for (const auto [fd, offset] : places_) {
    const int flags = ::fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & (O_ACCMODE | O_APPEND)) == (O_WRONLY | O_APPEND))
      continue;  // closed, or needs none
    const std::string name = os::name_of_fd(fd);
    const os::Fd own(::open(("/proc/self/fd/" + std::to_string(fd)).c_str(), (flags & lasting) | O_CLOEXEC));
    if (!own || ::lseek(own.get(), offset, SEEK_SET) < 0 ||
        ::dup3(own.get(), fd, (::fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0) < 0) {
      fail_system("cannot open " + quote(name) + " again, to have an offset of its own in it",
                  "close it before `initialise` returns, and open it in `start`");
    }
  }
}

}  // namespace shmbroker::workers::detail
