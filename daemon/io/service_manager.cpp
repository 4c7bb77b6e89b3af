#include "io/service_manager.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include <charconv>
#include <cstdlib>
#include <memory>
#include <vector>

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

std::optional<std::uint64_t> number_in(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  const std::string_view text = value == nullptr ? "" : value;
  std::uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{}) return std::nullopt;
  return number;
}

void adopt_listener(Inheritance& inheritance, os::Fd listener) {
  sockaddr_un address{};
  socklen_t size = sizeof address - 1;
  ::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  if (inheritance.listener || sd_is_socket_unix(listener.get(), SOCK_SEQPACKET, 1, nullptr, 0) <= 0 ||
      address.sun_path[0] != '/') {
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
  using Freed = std::unique_ptr<void, decltype(&std::free)>;
  char** names = nullptr;
  const int count = sd_listen_fds_with_names(1, &names);
  if (count < 0) {
    errno = -count;
    os::throw_errno("take the descriptors that LISTEN_FDS announces");
  }
  const Freed array(static_cast<void*>(names), &std::free);
  NamedFds stored;
  std::vector<os::Fd> listeners;
  for (int i = 0; i < count; ++i) {
    const Freed name(names[i], &std::free);
    os::Fd fd(SD_LISTEN_FDS_START + i);
    if (sd_is_socket(fd.get(), AF_UNSPEC, 0, 1) > 0) {
      listeners.push_back(std::move(fd));
    } else {
      stored.emplace(names[i], std::move(fd));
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

bool has_service_manager() {
  return std::getenv("NOTIFY_SOCKET") != nullptr;  // NOLINT(concurrency-mt-unsafe)
}

core::Service find_service() {
  if (!has_service_manager()) return {};
  return {.manager = number_in("MANAGERPID").value_or(1) == 1 ? "system" : "user",
          .store_size = number_in("FDSTORE")};
}

void notify_ready() { sd_notify(0, "READY=1"); }

void notify_stopping() { sd_notify(0, "STOPPING=1"); }

void notify_status(std::string line) {
  constexpr std::size_t longest = 1024;  // the manager drops a message of more than 4 KiB
  line = one_line(std::move(line));
  if (line.size() > longest) line.resize(line.rfind(' ', longest) + 1);
  sd_notifyf(0, "STATUS=%s", line.c_str());
}

}  // namespace shmbroker::io
