// libzmq's context and sockets as owned objects. libzmq aborts the process when it gets no descriptor or no
// thread, so each step that makes it take some first checks that there are enough.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "os/inheritance.hpp"

namespace shmbroker::detail {

/// A socket of any type. It closes at once.
class ZmqHandle {
 public:
  [[nodiscard]] void* get() const { return socket_.get(); }
  /// Readable when the socket may have changed, provided that the last receive had nothing.
  [[nodiscard]] int fd() const { return mailbox_.get(); }

 private:
  friend class ZmqContext;
  struct Close {
    void operator()(void* socket) const noexcept;
  };

  std::unique_ptr<void, Close> socket_;
  os::Claim mailbox_;
};

/// Starts libzmq's two threads at the first socket. Thread-safe. Its end waits until libzmq has let go of
/// every message.
class ZmqContext {
 public:
  ZmqContext() = default;
  ZmqContext(const ZmqContext&) = delete;
  ZmqContext& operator=(const ZmqContext&) = delete;
  ~ZmqContext();

  /// Throws std::system_error.
  ZmqHandle make_socket(int type);

 private:
  ZmqHandle add_socket(int type);

  std::mutex mutex_;
  void* context_ = nullptr;
  bool has_threads_ = false;
  std::vector<os::Claim> claims_;
};

/// One end of a link.
class ZmqSocket {
 public:
  enum class Kind : std::uint8_t { push, pull };

  /// Throws std::system_error, as do connect and bind.
  ZmqSocket(ZmqContext& context, Kind kind);

  void connect(const std::string& path);
  /// Gives libzmq a listener that has a connection pending, and returns once it is accepted.
  /// The result is for unbind.
  std::string bind(os::Fd listener);
  void unbind(const std::string& name) noexcept;

  /// Neither waits. A frame that finds no connection is dropped. receive returns 0 if there is none.
  void send(std::span<const std::byte> frame) noexcept;
  std::size_t receive(std::span<std::byte> buffer) noexcept;

  [[nodiscard]] int fd() const { return socket_.fd(); }

 private:
  ZmqHandle socket_;
};

}  // namespace shmbroker::detail
