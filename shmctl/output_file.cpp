#include "output_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "transfer.hpp"

namespace shmctl {

namespace fs = std::filesystem;

OutputFile::OutputFile(const std::string& file)
    : name_(file == "-" ? "standard output" : shmbroker::quote(file)) {
  struct stat old {};
  const bool exists = ::stat(file.c_str(), &old) == 0;
  if (file == "-" || file == "/dev/stdout") {
    fd_ = ::dup(STDOUT_FILENO);
  } else if (exists && !S_ISREG(old.st_mode)) {
    fd_ = ::open(file.c_str(), O_WRONLY | O_CLOEXEC);
  } else if (exists ? ::access(file.c_str(), W_OK) == 0 : errno == ENOENT && fs::path(file).has_filename()) {
    target_ = fs::weakly_canonical(fs::absolute(file));
    draft_ = target_.parent_path() / (".shmctl-" + std::to_string(::getpid()) + ".part");
    // A file with no name leaves nothing behind even after SIGKILL. Not every file system has them.
    fd_ = ::open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (fd_ < 0) {
      fd_ = ::open(draft_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
      draft_exists_ = fd_ >= 0;
    }
    if (fd_ >= 0 && exists) ::fchmod(fd_, old.st_mode & 0777U);
  }
  if (fd_ < 0) fail_with_errno("write " + name_);
}

OutputFile::~OutputFile() {
  if (fd_ >= 0) ::close(fd_);
  if (draft_exists_) ::unlink(draft_.c_str());
}

void OutputFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    check_signals();
    const auto put = ::write(fd_, bytes.data(), bytes.size());
    if (put >= 0) {
      bytes = bytes.subspan(static_cast<std::size_t>(put));
      written_ += static_cast<std::size_t>(put);
    } else if (errno == EAGAIN) {
      pollfd writable{.fd = fd_, .events = POLLOUT, .revents = 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      fail_with_errno("write " + name_ + " after " + shmbroker::format_size(written_));
    }
  }
}

void OutputFile::finish() {
  if (!target_.empty() && !draft_exists_) {
    const std::string source = "/proc/self/fd/" + std::to_string(fd_);
    draft_exists_ = ::linkat(AT_FDCWD, source.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) == 0;
    if (!draft_exists_) fail_with_errno("create " + name_);
  }
  // Network file systems report a full disk only here.
  if (::close(std::exchange(fd_, -1)) < 0) fail_with_errno("write " + name_);
  if (target_.empty()) return;
  if (::rename(draft_.c_str(), target_.c_str()) < 0) fail_with_errno("create " + name_);
  draft_exists_ = false;
}

}  // namespace shmctl
