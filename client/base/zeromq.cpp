#include "client/base/zeromq.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <zmq.h>

#include <array>
#include <future>
#include <thread>

#include "client/base/forks.hpp"
#include "client/base/sanitizer.hpp"
#include "os/thread.hpp"
#include "proto/frame.hpp"

namespace shmbroker::detail {
namespace {

/// For a connection, and for the program's other threads.
constexpr std::size_t fds_to_accept = 11;

template <class Value>
void set_option(const ZmqHandle& socket, int option, Value value) {
  os::check(zmq_setsockopt(socket.get(), option, &value, sizeof value), "set a ZeroMQ option");
}

/// The daemon names each link's listener by way of a descriptor of the session's folder.
bool is_of_a_link(int fd) {
  for (const auto get_name : {::getsockname, ::getpeername}) {
    sockaddr_un address{};
    socklen_t size = sizeof address - 1;
    if (get_name(fd, reinterpret_cast<sockaddr*>(&address), &size) != 0 || address.sun_family != AF_UNIX)
      break;
    const std::string_view path = static_cast<const char*>(address.sun_path);
    if (path.starts_with("/proc/thread-self/fd/") && path.find("/link-") != std::string_view::npos)
      return true;
  }
  return false;
}

struct LinkSockets {
  os::SocketClaim claim{is_of_a_link};
};

/// libzmq's reaper thread frees what its I/O thread has allocated, in an order that ThreadSanitizer cannot
/// see. So the reaper's whole life counts as one call of the SDK. The only code of ours that it runs is the
/// release of a message that a closed socket has left unread.
void hide_reaper(ZmqHandle dealer) {
  static constexpr const char* itself = "inproc://reaper";
  os::check(os::restarting([&] { return zmq_bind(dealer.get(), itself); }), "bind a ZeroMQ socket");
  os::check(os::restarting([&] { return zmq_connect(dealer.get(), itself); }), "connect a ZeroMQ socket");
  auto hidden = std::make_unique<std::promise<void>>();
  const std::future<void> done = hidden->get_future();
  const auto hide = [](void* promise, void* /*hint*/) {
    thread_local const Handover for_life;
    std::unique_ptr<std::promise<void>>(static_cast<std::promise<void>*>(promise))->set_value();
  };
  zmq_msg_t message;
  os::check(zmq_msg_init_data(&message, hidden.release(), 1, hide, nullptr), "make a ZeroMQ message");
  os::check(os::restarting([&] { return zmq_msg_send(&message, dealer.get(), 0); }), "send a ZeroMQ message");
  { const ZmqHandle closed = std::move(dealer); }
  done.wait();
}

}  // namespace

void ZmqHandle::Close::operator()(void* socket) const noexcept {
  os::restarting([&] { return zmq_close(socket); });
}

ZmqContext::~ZmqContext() {
  claims_.clear();
  if (context_ != nullptr) os::restarting([&] { return zmq_ctx_term(context_); });
}

ZmqHandle ZmqContext::make_socket(int type) {
  const os::Uncancellable whole;
  const std::lock_guard lock(mutex_);
  if (!has_threads_ && has_thread_sanitizer()) hide_reaper(add_socket(ZMQ_DEALER));
  return add_socket(type);
}

ZmqHandle ZmqContext::add_socket(int type) {
  if (!has_threads_) os::require_spare_threads(2);
  ZmqHandle handle;
  // The context has an eventfd, each of its threads an eventfd and an epoll, and the socket an eventfd.
  std::vector<os::Claim> made = os::claim_made_by(has_threads_ ? 1 : 6, [&] {
    const os::SignalsBlocked blocked;
    if (context_ == nullptr) context_ = zmq_ctx_new();
    if (context_ == nullptr) os::throw_errno("create a ZeroMQ context");
    zmq_ctx_set(context_, ZMQ_BLOCKY, 0);  // no lingering
    zmq_ctx_set(context_, ZMQ_MAX_SOCKETS, proto::max_endpoints);
    handle.socket_.reset(zmq_socket(context_, type));
    if (!handle.socket_) os::throw_errno("create a ZeroMQ socket");
  });
  int fd = -1;
  std::size_t size = sizeof fd;
  os::check(zmq_getsockopt(handle.get(), ZMQ_FD, &fd, &size), "get a ZeroMQ socket's descriptor");
  std::erase_if(made, [&](const os::Claim& claim) { return claim.get() == fd; });
  handle.mailbox_ = os::Claim(fd);
  if (!std::exchange(has_threads_, true)) claims_ = std::move(made);
  return handle;
}

ZmqSocket::ZmqSocket(ZmqContext& context, Kind kind)
    : socket_(context.make_socket(kind == Kind::push ? ZMQ_PUSH : ZMQ_PULL)) {
  of_this_process<LinkSockets>();
  // The journal's capacity bounds what is under way, and a broken connection means a new receiver.
  set_option(socket_, ZMQ_SNDHWM, 0);
  set_option(socket_, ZMQ_RCVHWM, 0);
  set_option(socket_, ZMQ_RECONNECT_IVL, -1);
  set_option(socket_, ZMQ_HANDSHAKE_IVL, 0);  // a paused peer is not a dead one
  set_option(socket_, ZMQ_MAXMSGSIZE, std::int64_t{proto::max_frame_size});
}

void ZmqSocket::connect(const std::string& path) {
  const std::string address = "ipc://" + path;
  os::check(os::restarting([&] { return zmq_connect(socket_.get(), address.c_str()); }),
            "connect a ZeroMQ socket");
}

std::string ZmqSocket::bind(os::Fd listener) {
  const os::Uncancellable whole;
  os::spare_fds(fds_to_accept);
  set_option(socket_, ZMQ_USE_FD, listener.get());
  const std::string address =
      "ipc://" + listener.path();  // libzmq wants one, and with ZMQ_USE_FD leaves it alone
  os::check(os::restarting([&] { return zmq_bind(socket_.get(), address.c_str()); }), "bind a ZeroMQ socket");
  const int fd = listener.release();

  // The accept has to happen while the spare descriptors are still there. No event marks it. A yield
  // would not let libzmq's thread run behind a real-time one.
  const auto give_up = os::Clock::now() + std::chrono::milliseconds(100);
  while ((os::poll_now(fd, POLLIN) & POLLIN) != 0 && os::Clock::now() < give_up)
    os::is_real_time() ? std::this_thread::sleep_for(std::chrono::microseconds(20))
                       : std::this_thread::yield();

  std::array<char, 256> name{};
  std::size_t size = name.size();
  os::check(zmq_getsockopt(socket_.get(), ZMQ_LAST_ENDPOINT, name.data(), &size), "name a ZeroMQ listener");
  return name.data();
}

void ZmqSocket::unbind(const std::string& name) noexcept {
  os::restarting([&] { return zmq_unbind(socket_.get(), name.c_str()); });
}

void ZmqSocket::send(std::span<const std::byte> frame) noexcept {
  os::restarting([&] { return zmq_send(socket_.get(), frame.data(), frame.size(), ZMQ_DONTWAIT); });
}

std::size_t ZmqSocket::receive(std::span<std::byte> buffer) noexcept {
  const int size =
      os::restarting([&] { return zmq_recv(socket_.get(), buffer.data(), buffer.size(), ZMQ_DONTWAIT); });
  return size < 0 ? 0 : std::min(static_cast<std::size_t>(size), buffer.size());
}

}  // namespace shmbroker::detail
