#include "io/runtime_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/socket.hpp"
#include "proto/text.hpp"

namespace shmbroker::io {
namespace {

namespace fs = std::filesystem;
using proto::quote;

constexpr std::string_view session_prefix = "session-";

[[noreturn]] void refuse_place(const fs::path& path, std::string_view cause) {
  proto::refuse(Errc::system, "cannot use ", quote(path.string()), ": ", cause,
                "; choose another place with --socket");
}

[[noreturn]] void refuse_second(const fs::path& socket) {
  proto::refuse(Errc::in_use, "another daemon is already running at ", quote(socket.string()),
                "; stop it, or choose another place with --socket");
}

bool is_answered(const fs::path& socket) {
  try {
    os::connect_to(socket);
    return true;
  } catch (const std::system_error& error) {
    return error.code() != std::errc::connection_refused;
  }
}

}  // namespace

RuntimeFolder::RuntimeFolder(const fs::path& socket)
    : socket_(fs::absolute(socket)), folder_(socket_.string() + ".d") {
  std::error_code error;
  const fs::file_status present = fs::symlink_status(socket_, error);
  if (fs::exists(present) && !fs::is_socket(present)) refuse_place(socket_, "it exists and is not a socket");
  fs::create_directories(socket_.parent_path(), error);
  if (error) refuse_place(socket_.parent_path(), error.message());

  // A daemon that is just leaving may remove the folder between our open and our lock.
  struct stat status {};
  do {
    if (::mkdir(folder_.c_str(), 0700) == 0 || errno == EEXIST) {
      lock_.reset(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    }
    if (!lock_) refuse_place(folder_, std::generic_category().message(errno));
    if (::flock(lock_.get(), LOCK_EX | LOCK_NB) < 0) refuse_second(socket_);
    os::check(::fstat(lock_.get(), &status), "examine the runtime folder");
    if (status.st_nlink == 0) lock_.reset();
  } while (!lock_);
  if (status.st_uid != ::geteuid()) refuse_place(folder_, proto::text("it belongs to user ", status.st_uid));
  os::check(::fchmod(lock_.get(), 0700), "restrict the runtime folder");
}

RuntimeFolder::~RuntimeFolder() {
  if (listening_) ::unlink(socket_.c_str());
  ::rmdir(folder_.c_str());
}

os::Fd RuntimeFolder::listen() {
  std::error_code ignored;
  if (fs::exists(socket_, ignored) && is_answered(socket_)) refuse_second(socket_);
  // Whoever sees the socket appear can connect: it listens, and has its mode, before it gets its name.
  const fs::path draft = fs::path(lock_.path()) / "listener";
  fs::remove(draft, ignored);
  os::Fd listener = os::listen_at(draft, SOCK_SEQPACKET);
  // Cleaners of old files spare what is sticky.
  fs::permissions(draft, fs::perms::sticky_bit, fs::perm_options::add, ignored);
  if (::rename(draft.c_str(), socket_.c_str()) < 0)
    refuse_place(socket_, std::generic_category().message(errno));
  listening_ = true;
  return listener;
}

os::Fd RuntimeFolder::open_session(const std::string& name) const {
  const fs::path path = folder_ / proto::text(session_prefix, name);
  if (::mkdir(path.c_str(), 0711) < 0 && errno != EEXIST) os::throw_errno("create " + quote(path.string()));
  os::check(::chmod(path.c_str(), 0711), "open a session's folder to its clients");
  return os::Fd(os::check(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC), "open a session's folder"));
}

void RuntimeFolder::remove_session(const std::string& name) const noexcept {
  std::error_code ignored;  // the next start removes what is left
  fs::remove_all(folder_ / proto::text(session_prefix, name), ignored);
}

void RuntimeFolder::remove_sessions_except(const std::set<std::string>& names) const {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    const std::string file = entry.path().filename().string();
    if (!file.starts_with(session_prefix)) continue;
    const std::string name = file.substr(session_prefix.size());
    if (!names.contains(name)) remove_session(name);
  }
}

}  // namespace shmbroker::io
