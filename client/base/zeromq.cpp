#include "client/base/zeromq.hpp"

#include <poll.h>
#include <zmq.h>

#include <array>
#include <thread>

#include "proto/frame.hpp"

namespace shmbroker::detail {
namespace {

/// A context takes six, and a socket with its connection two. The rest is for the program's other threads.
constexpr std::size_t spare_fds = 16;

void require_spare_fds(const os::Fd& any) {
  if (os::has_spare_fds(any, spare_fds)) return;
  errno = EMFILE;
  os::throw_errno("find 16 spare descriptors for ZeroMQ");
}

template <class Value>
void set_option(void* socket, int option, Value value) {
  os::check(zmq_setsockopt(socket, option, &value, sizeof value), "set a ZeroMQ option");
}

}  // namespace

ZmqContext::~ZmqContext() {
  if (context_ != nullptr) os::restarting([&] { return zmq_ctx_term(context_); });
}

ZmqSocket::ZmqSocket(ZmqContext& context, Kind kind, const os::Fd& any) {
  const std::lock_guard lock(context.mutex_);
  require_spare_fds(any);
  if (context.context_ == nullptr) {
    context.context_ = zmq_ctx_new();
    if (context.context_ == nullptr) os::throw_errno("create a ZeroMQ context");
    zmq_ctx_set(context.context_, ZMQ_BLOCKY, 0);  // no lingering: the journal has whatever is not sent
    zmq_ctx_set(context.context_, ZMQ_MAX_SOCKETS, proto::max_endpoints);
  }
  socket_ = zmq_socket(context.context_, kind == Kind::push ? ZMQ_PUSH : ZMQ_PULL);
  if (socket_ == nullptr) os::throw_errno("create a ZeroMQ socket");
  // The journal's capacity bounds what is under way, and a broken connection means a new receiver.
  set_option(socket_, ZMQ_SNDHWM, 0);
  set_option(socket_, ZMQ_RCVHWM, 0);
  set_option(socket_, ZMQ_RECONNECT_IVL, -1);
  set_option(socket_, ZMQ_HANDSHAKE_IVL, 0);  // a paused peer is not a dead one
  set_option(socket_, ZMQ_MAXMSGSIZE, std::int64_t{proto::max_frame_size});
}

ZmqSocket::~ZmqSocket() { zmq_close(socket_); }

void ZmqSocket::connect(const std::string& path) {
  const std::string address = "ipc://" + path;
  os::check(os::restarting([&] { return zmq_connect(socket_, address.c_str()); }), "connect a ZeroMQ socket");
}

std::string ZmqSocket::bind(os::Fd listener) {
  require_spare_fds(listener);
  set_option(socket_, ZMQ_USE_FD, listener.get());
  const std::string address =
      "ipc://" + listener.path();  // libzmq wants one, and with ZMQ_USE_FD leaves it alone
  os::check(os::restarting([&] { return zmq_bind(socket_, address.c_str()); }), "bind a ZeroMQ socket");
  const int fd = listener.release();

  // The accept has to happen while the spare descriptors are still there. No event marks it.
  const auto give_up = os::Clock::now() + std::chrono::milliseconds(100);
  while ((os::poll_now(fd, POLLIN) & POLLIN) != 0 && os::Clock::now() < give_up) std::this_thread::yield();

  std::array<char, 256> name{};
  std::size_t size = name.size();
  os::check(zmq_getsockopt(socket_, ZMQ_LAST_ENDPOINT, name.data(), &size), "name a ZeroMQ listener");
  return name.data();
}

void ZmqSocket::unbind(const std::string& name) noexcept {
  os::restarting([&] { return zmq_unbind(socket_, name.c_str()); });
}

void ZmqSocket::send(std::span<const std::byte> frame) noexcept {
  os::restarting([&] { return zmq_send(socket_, frame.data(), frame.size(), ZMQ_DONTWAIT); });
}

std::size_t ZmqSocket::receive(std::span<std::byte> buffer) noexcept {
  const int size =
      os::restarting([&] { return zmq_recv(socket_, buffer.data(), buffer.size(), ZMQ_DONTWAIT); });
  return size < 0 ? 0 : std::min(static_cast<std::size_t>(size), buffer.size());
}

int ZmqSocket::fd() const {
  int fd = -1;
  std::size_t size = sizeof fd;
  os::check(zmq_getsockopt(socket_, ZMQ_FD, &fd, &size), "get a ZeroMQ socket's descriptor");
  return fd;
}

}  // namespace shmbroker::detail
