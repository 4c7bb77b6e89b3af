// Addresses and configurations for one test.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/catch.hpp"
#include "support/daemon.hpp"

namespace testing {

/// A port of its own for as long as it lives: the kernel gives it to nobody else, but lets a listener have
/// it.
class Port {
 public:
  Port() {
    const int yes = 1;
    ::setsockopt(holder_.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    socklen_t size = sizeof address_;
    os::check(::bind(holder_.get(), reinterpret_cast<sockaddr*>(&address_), size), "bind");
    os::check(::getsockname(holder_.get(), reinterpret_cast<sockaddr*>(&address_), &size), "name a socket");
  }
  [[nodiscard]] std::string address(const std::string& host = "127.0.0.1") const {
    return "tcp://" + host + ":" + std::to_string(ntohs(address_.sin_port));
  }
  /// A plain connection to whoever listens.
  [[nodiscard]] os::Fd connect() const {
    os::Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    os::check(::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address_), sizeof address_),
              "connect");
    return socket;
  }

 private:
  os::Fd holder_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  sockaddr_in address_{
      .sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
};

inline bool has_plugin(const std::string& transport) {
  return (transport != "nanomsg" && transport != "ofi") ||
         std::filesystem::exists(std::filesystem::path(program("")) / "../lib/shmbroker" /
                                 (transport + "-" + std::string(version()) + ".so"));
}

inline Session open_with(const Words& channels) { return Session::open("s", {.channel_config = channels}); }

inline Message message_of(Session& session, const Words& words) {
  std::vector<Message> parts;
  for (const std::string& word : words)
    std::memcpy(parts.emplace_back(session.allocate(word.size())).writable().data(), word.data(),
                word.size());
  return Message::join(parts);
}

inline Words words_of(const Message& message) {
  Words words;
  for (const auto part : message.parts())
    words.emplace_back(reinterpret_cast<const char*>(part.data()), part.size());
  return words;
}

/// One address on one transport, as in "zeromq/tcp". Only shmem has a daemon.
struct Wire {
  std::string transport;
  std::string scheme;
  TempFolder folder;
  Port port;
  std::optional<Daemon> daemon;

  explicit Wire(const std::string& kind)
      : transport(kind.substr(0, kind.find('/'))), scheme(kind.substr(kind.find('/') + 1)) {
    ::setenv("SHMBROKER_SOCKET", (folder / "none").c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
    if (transport == "shmem") daemon.emplace();
  }

  [[nodiscard]] std::string address() const {
    return scheme == "tcp" ? port.address() : scheme + "://" + folder / "socket";
  }
  [[nodiscard]] std::string end(const std::string& type, const std::string& method,
                                const std::string& more = "", const std::string& name = "c") const {
    return "name=" + name + ",type=" + type + ",method=" + method + ",address=" + address() +
           ",transport=" + transport + ",endMarker=true" + more;
  }
  [[nodiscard]] Words environment(const std::string& type, const std::string& method,
                                  const std::string& more = "") const {
    return {"SHMBROKER_CHANNEL_CONFIG=" + end(type, method, more)};
  }
};

#define WIRE(...)                                \
  const Wire wire(GENERATE(__VA_ARGS__));        \
  INFO(wire.transport + " over " + wire.scheme); \
  SKIP_UNLESS(has_plugin(wire.transport), "this build lacks a plugin")

}  // namespace testing
