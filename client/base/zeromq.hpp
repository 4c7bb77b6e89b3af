// libzmq's context and sockets as owned objects. libzmq aborts the process when it finds no descriptor, so
// each step that makes it open some first checks that there are enough.
#pragma once

#include <cstddef>
#include <mutex>
#include <span>
#include <string>

#include "os/fd.hpp"

namespace shmbroker::detail {

/// Starts libzmq's two threads at the first socket. Thread-safe.
class ZmqContext {
 public:
  ZmqContext() = default;
  ZmqContext(const ZmqContext&) = delete;
  ZmqContext& operator=(const ZmqContext&) = delete;
  ~ZmqContext();

 private:
  friend class ZmqSocket;
  std::mutex mutex_;
  void* context_ = nullptr;
};

class ZmqSocket {
 public:
  enum class Kind : std::uint8_t { push, pull };

  /// `any` is some open descriptor. Throws std::system_error, as do connect and bind.
  ZmqSocket(ZmqContext& context, Kind kind, const os::Fd& any);
  ZmqSocket(const ZmqSocket&) = delete;
  ZmqSocket& operator=(const ZmqSocket&) = delete;
  ~ZmqSocket();

  void connect(const std::string& path);
  /// Gives libzmq a listener that has a connection pending, and returns once it is accepted.
  /// The result is for unbind.
  std::string bind(os::Fd listener);
  void unbind(const std::string& name) noexcept;

  /// Neither waits. A frame that finds no connection is dropped. receive returns 0 if there is none.
  void send(std::span<const std::byte> frame) noexcept;
  std::size_t receive(std::span<std::byte> buffer) noexcept;

  /// Readable when receive may have a frame, provided that the last receive had none.
  [[nodiscard]] int fd() const;

 private:
  void* socket_ = nullptr;
};

}  // namespace shmbroker::detail
