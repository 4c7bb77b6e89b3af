#include "client/network/zeromq_gate.hpp"

#include <zmq.h>

#include <array>

#include "client/base/errors.hpp"
#include "client/base/sanitizer.hpp"

namespace shmbroker::detail {

ZeromqGate::ZeromqGate(ZmqContext& context, void* socket, std::function<bool()> admits)
    : admits_(std::move(admits)), requests_(context.make_socket(ZMQ_REP)) {
  const std::string_view domain = "pair";
  const int handshake_milliseconds = 1000;  // after which a connection that was turned away is closed
  if (zmq_bind(requests_.get(), "inproc://zeromq.zap.01") != 0 ||
      zmq_setsockopt(socket, ZMQ_ZAP_DOMAIN, domain.data(), domain.size()) != 0 ||
      zmq_setsockopt(socket, ZMQ_HANDSHAKE_IVL, &handshake_milliseconds, sizeof handshake_milliseconds) != 0)
    fail(Errc::system, "cannot guard a ZeroMQ pair: ", zmq_strerror(errno));
  attendant_.emplace(requests_.fd(), [this] {
    const Handover handover;
    while (answer()) {
    }
  });
}

bool ZeromqGate::answer() {
  // The second frame of a request is its id, which the reply repeats.
  std::string id;
  std::array<char, 256> frame{};
  for (int index = 0, more = 1; more != 0; ++index) {
    const int size = zmq_recv(requests_.get(), frame.data(), frame.size(), ZMQ_DONTWAIT);
    if (size < 0) return false;
    if (index == 1) id.assign(frame.data(), std::min(static_cast<std::size_t>(size), frame.size()));
    std::size_t length = sizeof more;
    zmq_getsockopt(requests_.get(), ZMQ_RCVMORE, &more, &length);
  }
  // 300 is a temporary failure. After any other, a peer would not connect again.
  const std::array<std::string_view, 6> reply{"1.0", id, admits_() ? "200" : "300", "", "", ""};
  for (const std::string_view& part : reply)
    zmq_send(requests_.get(), part.data(), part.size(), &part == &reply.back() ? 0 : ZMQ_SNDMORE);
  return true;
}

}  // namespace shmbroker::detail
