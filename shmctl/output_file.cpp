#include "output_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>

#include "transfer.hpp"

namespace shmctl {

namespace fs = std::filesystem;

namespace {

/// The descriptor that a name such as /dev/fd/1 stands for. Replacing the file behind it would undo a `>>`.
std::optional<int> own_descriptor(const fs::path& file) {
  if (file == "-" || file == "/dev/stdout") return STDOUT_FILENO;
  if (file == "/dev/stderr") return STDERR_FILENO;
  const std::string name = file.filename();
  int fd = -1;
  std::from_chars(name.data(), name.data() + name.size(), fd);
  if (file.parent_path() == "/dev/fd" || file.parent_path() == "/proc/self/fd") return fd;
  return std::nullopt;
}

/// Also through a link whose target does not exist yet. stat has ruled out a loop.
fs::path follow_links(fs::path path) {
  while (fs::is_symlink(path)) path = path.parent_path() / fs::read_symlink(path);
  return path;
}

}  // namespace

OutputFile::OutputFile(const std::string& file)
    : name_(file == "-" ? "standard output" : shmbroker::quote(file)) {
  struct stat old {};
  const bool exists = ::stat(file.c_str(), &old) == 0;
  if (const auto own = own_descriptor(file)) {
    fd_.reset(::dup(*own));
  } else if (exists && !S_ISREG(old.st_mode)) {
    fd_.reset(::open(file.c_str(), O_WRONLY | O_CLOEXEC));
  } else if (exists ? ::access(file.c_str(), W_OK) == 0 : errno == ENOENT && fs::path(file).has_filename()) {
    target_ = follow_links(fs::absolute(file));
    draft_ = target_.parent_path() / (".shmctl-" + std::to_string(::getpid()) + ".part");
    // A file with no name leaves nothing behind even after SIGKILL. Not every file system has them.
    fd_.reset(::open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
    if (!fd_) {
      fd_.reset(::open(draft_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
      draft_exists_ = static_cast<bool>(fd_);
    }
    if (!fd_) fail_with_errno("create a file in the folder of " + name_);
    if (exists) {
      [[maybe_unused]] const int kept = ::fchown(fd_.get(), old.st_uid, old.st_gid);  // as far as we may
      ::fchmod(fd_.get(), old.st_mode & 0777U);
    }
  }
  if (!fd_) fail_with_errno("write " + name_);
}

OutputFile::~OutputFile() {
  if (draft_exists_) ::unlink(draft_.c_str());
}

bool OutputFile::is_terminal() const { return ::isatty(fd_.get()) == 1; }

void OutputFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    check_signals();
    const auto put = ::write(fd_.get(), bytes.data(), bytes.size());
    if (put >= 0) {
      bytes = bytes.subspan(static_cast<std::size_t>(put));
      written_ += static_cast<std::size_t>(put);
    } else if (errno == EAGAIN) {
      pollfd writable{.fd = fd_.get(), .events = POLLOUT, .revents = 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      fail_with_errno("write " + name_ + " after " + shmbroker::format_size(written_));
    }
  }
}

void OutputFile::finish() {
  if (!target_.empty() && !draft_exists_) {
    const std::string source = fd_.path();
    draft_exists_ = ::linkat(AT_FDCWD, source.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) == 0;
    if (!draft_exists_) fail_with_errno("create " + name_);
  }
  // Network file systems report a full disk only here.
  if (::close(fd_.release()) < 0) fail_with_errno("write " + name_);
  if (target_.empty()) return;
  if (::rename(draft_.c_str(), target_.c_str()) < 0) fail_with_errno("create " + name_);
  draft_exists_ = false;
}

}  // namespace shmctl
