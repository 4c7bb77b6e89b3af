// What a network transport gives the SDK, and takes from it. Plugins are built with the library that loads
// them. Failures are shmbroker::Error, whose text the SDK puts the channel in front of.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <shmbroker/error.hpp>
#include <shmbroker/message.hpp>
#include <shmbroker/result.hpp>

#include "os/mapping.hpp"

namespace shmbroker::transports {

enum class SocketType : std::uint8_t { push, pull, pub, sub, req, rep, pair };

struct Address {
  std::string scheme{};  // tcp, ipc, inproc or verbs
  std::string place{};   // a host by number, or a path, or a name
  std::string port{};    // with a host
  bool binds = false;
  std::string host_name{};  // of a host to connect to, which is looked up again for each connection

  [[nodiscard]] bool is_ipv6() const { return !port.empty() && place.find(':') != std::string::npos; }
  [[nodiscard]] std::string text() const {
    if (!host_name.empty()) return scheme + "://" + host_name + ":" + port;
    return scheme + "://" + (is_ipv6() ? "[" + place + "]" : place) + (port.empty() ? "" : ":" + port);
  }
};

struct SocketSettings {
  SocketType type = SocketType::push;
  Address address{};
  int send_buffer = 0;  // messages
  int receive_buffer = 0;
  int send_kernel_buffer = 0;  // bytes, or 0 for the kernel's choice
  int receive_kernel_buffer = 0;
  std::uint64_t max_size = 0;
  bool lossy = false;
  std::chrono::seconds keep_alive{};  // until an idle TCP peer that has vanished is noticed, or 0
};

/// Thread-safe.
class Host {
 public:
  using Free = void (*)(void* context);
  virtual ~Host() = default;

  /// For what comes in: the session's memory, or private memory if there is no session.
  virtual Result<Message> allocate_landing(std::size_t size, Timeout timeout) = 0;
  virtual Message allocate_private(std::size_t size) = 0;
  // As in client/memory/local.hpp.
  virtual Message wrap(std::span<std::byte> bytes, bool writable, void* context, Free free) = 0;
  virtual void* context_of(const Message& message, Free free) = 0;
  virtual void disown(Message& message) noexcept = 0;

  /// The segment or region that has that byte, if any.
  virtual std::weak_ptr<const os::Area> find_area(const std::byte* byte) = 0;

  virtual void count_copy(std::uint64_t bytes) noexcept = 0;
};

struct Peers {
  std::uint64_t joined = 0;
  std::uint64_t left = 0;
  [[nodiscard]] std::uint64_t connected() const { return joined - left; }
};

/// Messages that try_send took, and that are known or suspected to have gone nowhere.
struct Losses {
  std::uint64_t messages = 0;
  std::string detail{};  // what the library said of the last connection that failed
};

enum class Interest : std::uint8_t { peers, sending, receiving };

/// No call waits. It is used by one thread at a time.
class Socket {
 public:
  virtual ~Socket() = default;

  /// Empty if private memory suits it as well as any.
  virtual Message allocate(std::size_t /*size*/, std::size_t /*alignment*/) { return {}; }
  /// Empties the message, or returns false. When nothing is unsent, consecutive messages go to each peer in
  /// turn.
  virtual bool try_send(Message& message) = 0;
  virtual bool can_send() = 0;
  /// Empty if none has come.
  virtual Message try_receive() = 0;
  /// How many messages closing now could lose.
  virtual std::size_t unsent() = 0;
  /// Since the socket was opened. A message that is lost no longer counts as unsent.
  virtual Losses losses() = 0;
  /// Throws if what is unsent cannot go out.
  virtual void check_sending() {}
  /// How many messages each peer has been sent, by an id. Only where turns among idle peers are not strict.
  virtual std::map<std::uint64_t, std::uint64_t> written_by_peer() { return {}; }

  /// Also quietens the descriptors, so a sleep follows this and one more attempt.
  virtual Peers peers() = 0;
  virtual std::vector<int> fds(Interest interest) = 0;
};

/// What each plugin exports under this name.
constexpr const char* plugin_entry = "shmbroker_open_socket";
using OpenSocket = Socket* (*)(const SocketSettings& settings, Host& host);

/// For a bind or connect that failed at once.
[[noreturn]] inline void refuse_address(const Address& address, bool taken, const std::string& cause) {
  throw Error(
      taken ? Errc::in_use : Errc::invalid_argument,
      std::string(address.binds ? "cannot bind " : "cannot connect to ") + address.text() + ": " + cause +
          (taken ? "; end the program that has it, or choose another address" : "; correct the address"));
}

[[noreturn]] inline void refuse_oversized(std::uint64_t size, std::uint64_t limit) {
  throw Error(Errc::limit_exceeded, "a peer sent a message of " + std::to_string(size) +
                                        " bytes or more, which was dropped; maxMessageSize is " +
                                        std::to_string(limit) + ", so raise that or send less");
}

}  // namespace shmbroker::transports
