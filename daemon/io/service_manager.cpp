#include "io/service_manager.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <vector>

#include "io/datagrams.hpp"
#include "io/fd_store.hpp"
#include "io/log.hpp"
#include "os/memfd.hpp"
#include "proto/text.hpp"

namespace shmbroker::io {
namespace {

FdStore& fd_store() {
  static FdStore store;
  return store;
}

std::string_view text_in(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  return value == nullptr ? "" : value;
}

std::optional<std::uint64_t> number_in(const char* variable) {
  const std::string_view text = text_in(variable);
  std::uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{}) return std::nullopt;
  return number;
}

int socket_option(const os::Fd& fd, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  ::getsockopt(fd.get(), SOL_SOCKET, option, &value, &size);
  return value;
}

void adopt_listener(Inheritance& inheritance, os::Fd listener) {
  sockaddr_un address{};
  socklen_t size = sizeof address - 1;
  ::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  if (inheritance.listener || address.sun_family != AF_UNIX ||
      socket_option(listener, SO_TYPE) != SOCK_SEQPACKET || address.sun_path[0] != '/') {
    proto::refuse(
        Errc::invalid_argument, "the service manager passed a socket that the daemon cannot use; ",
        "give the socket unit one ListenSequentialPacket= with an absolute path, and no other Listen line");
  }
  os::check(::fcntl(listener.get(), F_SETFL, O_NONBLOCK), "set up the listener");
  inheritance.socket = static_cast<const char*>(address.sun_path);
  inheritance.listener = std::move(listener);
}

}  // namespace

Inheritance inherit() {
  // As sd_listen_fds(3) describes: they start at 3, and colons part their names.
  const std::uint64_t count = number_in("LISTEN_PID") == static_cast<std::uint64_t>(::getpid())
                                  ? number_in("LISTEN_FDS").value_or(0)
                                  : 0;
  std::string_view names = text_in("LISTEN_FDNAMES");
  NamedFds stored;
  std::vector<os::Fd> listeners;
  for (std::uint64_t index = 0; index < count; ++index) {
    os::Fd fd(static_cast<int>(3 + index));
    os::check(::fcntl(fd.get(), F_SETFD, FD_CLOEXEC), "take the descriptors that LISTEN_FDS announces");
    const std::string_view name = names.substr(0, names.find(':'));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    if (socket_option(fd, SO_ACCEPTCONN) != 0) {
      listeners.push_back(std::move(fd));
    } else {
      stored.emplace(name.empty() ? "unknown" : name, std::move(fd));
    }
  }
  Inheritance inheritance;
  for (os::Fd& listener : listeners) adopt_listener(inheritance, std::move(listener));
  if (auto config = stored.extract(FdStore::config_name)) inheritance.config = std::move(config.mapped());
  inheritance.stored = fd_store().take_up(std::move(stored));
  return inheritance;
}

void store_fd(const std::string& name, const os::Fd& fd) {
  if (has_service_manager()) fd_store().add(name, fd);
}

void remove_stored_fd(const std::string& name) noexcept { fd_store().remove(name); }

void remove_stored_fds() noexcept { fd_store().clear(); }

void store_config(const std::string& text) {
  if (has_service_manager()) FdStore::set_config(os::create_memfd_of("shmbroker-config", text));
}

bool has_service_manager() { return !text_in("NOTIFY_SOCKET").empty(); }

core::Service find_service() {
  if (!has_service_manager()) return {};
  return {.manager = number_in("MANAGERPID").value_or(1) == 1 ? "system" : "user",
          .store_size = number_in("FDSTORE")};
}

int notify(std::string_view lines, const os::Fd& attached) noexcept {
  if (!has_service_manager()) return 0;
  static const Datagrams manager(text_in("NOTIFY_SOCKET"));
  return manager.send(lines, attached);
}

std::optional<std::chrono::microseconds> watchdog_interval() {
  const auto own = static_cast<std::uint64_t>(::getpid());
  const std::uint64_t limit = number_in("WATCHDOG_USEC").value_or(0);
  if (limit == 0 || limit > INT64_MAX / 2000 || number_in("WATCHDOG_PID").value_or(own) != own)
    return std::nullopt;
  return std::chrono::microseconds(limit / 2);
}

void notify_ready() { notify("READY=1"); }

void notify_stopping() { notify("STOPPING=1"); }

void notify_status(std::string line) {
  constexpr std::size_t longest = 1024;  // the manager drops a message of more than 4 KiB
  line = one_line(std::move(line));
  if (line.size() > longest) line.resize(line.rfind(' ', longest) + 1);
  notify("STATUS=" + line);
}

}  // namespace shmbroker::io
