#include "client/network/zeromq_peers.hpp"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <zmq.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include "client/base/errors.hpp"
#include "client/base/forks.hpp"
#include "client/network/own_sockets.hpp"

namespace shmbroker::detail {
namespace {

std::uint64_t unacknowledged(int fd) {
  int queued = 0;
  return ::ioctl(fd, SIOCOUTQ, &queued) == 0 ? static_cast<std::uint64_t>(queued) : 0;
}

/// Adds to the count of the sockets that bind, or connect to, that inproc address, and returns it.
transports::Peers count_inproc(const transports::Address& address, bool binds, transports::Peers more = {}) {
  struct Inproc {
    std::mutex mutex;
    std::map<std::pair<std::string, bool>, transports::Peers> counts;
  };
  auto& [mutex, counts] = of_this_process<Inproc>();
  const std::lock_guard lock(mutex);
  transports::Peers& count = counts[{address.place, binds}];
  return count = {count.joined + more.joined, count.left + more.left};
}

}  // namespace

ZeromqPeers::ZeromqPeers(ZmqContext& context, void* socket, const transports::SocketSettings& settings)
    : socket_(socket),
      address_(settings.address),
      monitor_(context.make_socket(ZMQ_PAIR)),
      watches_kernel_(owes_delivery(settings) && settings.address.scheme == "tcp") {
  const transports::Address& address = settings.address;
  if (address.scheme == "inproc" && settings.type == transports::SocketType::pair &&
      count_inproc(address, address.binds).connected() != 0)
    refuse_address(address, true, "that end of the pair is open already");
  static std::atomic<std::uint64_t> serial{0};
  const std::string name = proto::text("inproc://shmbroker-monitor-", ++serial);
  const int unbounded = 0;  // a full monitor would stop libzmq's thread
  constexpr int events =
      ZMQ_EVENT_CONNECTED | ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED;
  claims_ = os::claim_made_by(1, [&] {
    if (zmq_setsockopt(monitor_.get(), ZMQ_RCVHWM, &unbounded, sizeof unbounded) != 0 ||
        zmq_socket_monitor(socket, name.c_str(), events) != 0 ||
        zmq_connect(monitor_.get(), name.c_str()) != 0)
      fail(Errc::system, "cannot watch a ZeroMQ socket: ", zmq_strerror(errno));
  });
  if (address.scheme != "inproc") return;
  gone_before_ = count_inproc(address, !address.binds).left;
  count_inproc(address, address.binds, {.joined = 1});
}

ZeromqPeers::~ZeromqPeers() {
  claims_.clear();
  zmq_socket_monitor(socket_, nullptr, 0);
  if (address_.scheme == "inproc") count_inproc(address_, address_.binds, {.left = 1});
}

/// An event comes late, so its descriptor may be another file's by now. Then the end of that connection is
/// among the events too, and the next look drops the duplicate before anything was sent.
void ZeromqPeers::watch_kernel() {
  for (const int fd : connections_) {
    if (!duplicates_.contains(fd) && transports::belongs_to(fd, address_))
      duplicates_[fd].reset(::fcntl(fd, F_DUPFD_CLOEXEC, 0));
  }
}

transports::Peers ZeromqPeers::look() {
  const std::uint64_t joined = peers_.joined;
  // An event is 2 bytes of kind and 4 of value, then a frame with the address.
  for (std::array<char, 6> frame{};
       os::restarting([&] { return zmq_recv(monitor_.get(), frame.data(), frame.size(), ZMQ_DONTWAIT); }) >=
       0;) {
    std::uint16_t event = 0;
    int fd = 0;
    std::memcpy(&event, frame.data(), sizeof event);
    std::memcpy(&fd, &frame[sizeof event], sizeof fd);
    os::restarting([&] { return zmq_recv(monitor_.get(), frame.data(), frame.size(), 0); });
    if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
      ++peers_.joined;
    } else if (event != ZMQ_EVENT_DISCONNECTED) {
      connections_.insert(fd);
    } else {
      connections_.erase(fd);
      if (const auto kept = duplicates_.extract(fd))
        has_stranded_ = has_stranded_ || unacknowledged(kept.mapped().get()) != 0;
      const bool was_admitted = admitted_.erase(fd) != 0 && admitted_.empty();
      // One that never shook hands had not joined.
      if (peers_.connected() > (was_admitted ? 0 : connections_.size())) ++peers_.left;
    }
  }
  if (watches_kernel_ && peers_.joined != joined) watch_kernel();
  if (address_.scheme != "inproc") return peers_;
  const transports::Peers others = count_inproc(address_, !address_.binds);
  return {others.joined - gone_before_, others.left - gone_before_};
}

std::uint64_t ZeromqPeers::bytes_in_kernel() const {
  std::uint64_t bytes = 0;
  for (const int fd : connections_) bytes += unacknowledged(fd);
  return bytes;
}

}  // namespace shmbroker::detail
