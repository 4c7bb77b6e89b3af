// The network transports over TCP on the loopback, and bare libzmq beside them.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zmq.h>

#include <atomic>

#include "drivers/port.hpp"

namespace bench {
namespace {

using namespace shmbroker;

constexpr int depth = 4;

std::uint16_t free_port() {
  const int probe = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
  socklen_t size = sizeof address;
  const bool found = ::bind(probe, reinterpret_cast<sockaddr*>(&address), size) == 0 &&
                     ::getsockname(probe, reinterpret_cast<sockaddr*>(&address), &size) == 0;
  ::close(probe);
  if (!found) throw std::runtime_error("cannot find a free port");
  return ntohs(address.sin_port);
}

/// The side that binds chooses it.
std::string address_for(const Setup& setup) {
  const std::atomic_ref port(*reinterpret_cast<std::uint16_t*>(setup.shared.data()));
  if (!setup.first()) port = free_port();
  while (port == 0) std::this_thread::yield();
  return "tcp://127.0.0.1:" + std::to_string(port);
}

/// Buffers that have pages, as those with real data have. Far more than can be under way.
class Buffers {
 public:
  Buffers(Session& session, std::size_t size)
      : region_(session.create_region(count * size, nullptr, {.prefault = true})), size_(size) {}

  Message next(std::uint64_t number) {
    region_.poll();
    Message message = region_.message(used_++ % count * size_, size_);
    put_number(message.writable().data(), number);
    return message;
  }

 private:
  static constexpr std::size_t count = 4 * depth;
  Region region_;
  std::size_t size_;
  std::size_t used_ = 0;
};

class BarePort {
 public:
  explicit BarePort(const Setup& setup) : socket_(zmq_socket(context_, setup.first() ? ZMQ_PUSH : ZMQ_PULL)) {
    zmq_setsockopt(socket_, setup.first() ? ZMQ_SNDHWM : ZMQ_RCVHWM, &depth, sizeof depth);
    if ((setup.first() ? zmq_connect : zmq_bind)(socket_, address_for(setup).c_str()) != 0)
      throw std::runtime_error(zmq_strerror(errno));
    if (setup.first()) buffers_.emplace(session_, setup.size);
  }
  BarePort(const BarePort&) = delete;
  BarePort& operator=(const BarePort&) = delete;
  ~BarePort() {
    zmq_close(socket_);
    zmq_ctx_term(context_);
  }

  void send(std::uint64_t number) {
    Message buffer = buffers_->next(number);  // the region stays mapped, and is not reused so soon
    zmq_msg_t frame;
    zmq_msg_init_data(&frame, buffer.writable().data(), buffer.size(), nullptr, nullptr);
    if (zmq_msg_send(&frame, socket_, 0) < 0) throw std::runtime_error(zmq_strerror(errno));
  }

  std::uint64_t receive() {
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    if (zmq_msg_recv(&frame, socket_, 0) < 0) throw std::runtime_error(zmq_strerror(errno));
    const std::uint64_t number = number_at(zmq_msg_data(&frame));
    zmq_msg_close(&frame);
    return number;
  }

 private:
  Session session_ = open_session();
  std::optional<Buffers> buffers_;
  void* context_ = zmq_ctx_new();
  void* socket_;
};

class TransportPort {
 public:
  TransportPort(const Setup& setup, const std::string& transport, bool lands)
      : session_(open_session(
            {.channel_config = {
                 {"name=shared", "name=net,address=" + address_for(setup) + ",transport=" + transport +
                                     (setup.first() ? ",method=connect" : ",method=bind")}}})) {
    if (setup.first()) {
      buffers_.emplace(session_, setup.size);
      out_ = session_.sender("net", {.capacity = depth});
      return;
    }
    in_ = session_.receiver("net", {.capacity = depth});
    if (!lands) return;
    out_ = session_.sender("shared", {.link = Link::ring});
    landed_ = session_.receiver("shared");
  }

  void send(std::uint64_t number) { out_.send(buffers_->next(number)); }

  std::uint64_t receive() {
    Message message = in_.receive().value();
    if (landed_) {
      out_.send(std::move(message));
      message = landed_->receive().value();
    }
    return number_at(message.bytes().data());
  }

 private:
  Session session_;
  std::optional<Buffers> buffers_;
  Sender out_;
  Receiver in_;
  std::optional<Receiver> landed_;
};

}  // namespace

Driver bare_zeromq_tcp() { return drive<BarePort>(); }

Driver over_tcp(const std::string& transport, bool lands) { return drive<TransportPort>(transport, lands); }

}  // namespace bench
