// The zeromq transport. A message is its parts as frames, and nothing else. libzmq sends from the message's
// own memory, and a received frame becomes a message as it lies.
//
// pub is an XPUB, which tells of its subscribers and can wait for them. rep is a ROUTER, which can leave a
// request unanswered. Their peers see no difference. A pair over inproc is two DEALERs, which unlike PAIRs
// take a new peer while the messages of the last are unread.
#include <zmq.h>

#include "client/memory/local.hpp"
#include "client/network/ipc_path.hpp"
#include "client/network/keep_alive.hpp"
#include "client/network/sockets.hpp"
#include "client/network/zeromq_gate.hpp"
#include "client/network/zeromq_loans.hpp"

namespace shmbroker::detail {
namespace {

using transports::SocketType;

/// One for the process, as inproc needs.
std::shared_ptr<ZmqContext> shared_context() {
  struct Shared {
    std::mutex mutex;
    std::weak_ptr<ZmqContext> latest;
  };
  auto& [mutex, latest] = of_this_process<Shared>();
  const std::lock_guard lock(mutex);
  std::shared_ptr<ZmqContext> context = latest.lock();
  if (!context) latest = context = std::make_shared<ZmqContext>();
  return context;
}

int zeromq_type(const transports::SocketSettings& settings) {
  if (settings.type == SocketType::pair && settings.address.scheme == "inproc") return ZMQ_DEALER;
  return std::array{ZMQ_PUSH, ZMQ_PULL, ZMQ_XPUB, ZMQ_SUB, ZMQ_REQ, ZMQ_ROUTER, ZMQ_PAIR}.at(
      static_cast<std::size_t>(settings.type));
}

void free_frame(void* frame) {
  zmq_msg_close(static_cast<zmq_msg_t*>(frame));
  delete static_cast<zmq_msg_t*>(frame);
}

class ZeromqSocket final : public transports::Socket {
 public:
  ZeromqSocket(const transports::SocketSettings& settings, transports::Host& host)
      : settings_(settings),
        host_(host),
        context_(has_gate() ? std::make_shared<ZmqContext>() : shared_context()),
        socket_(context_->make_socket(zeromq_type(settings))),
        peers_(*context_, socket_.get(), settings) {
    configure();
    const std::lock_guard lock(mutex_);
    if (has_gate()) {
      touched_.emplace();
      gate_.emplace(*context_, socket_.get(), [this] { return admits(); });
    }
    const transports::Address& address = settings.address;
    // libzmq sends a new peer the subscription only when the socket is called next.
    if (settings.type == SocketType::sub && (address.binds || !is_inproc())) {
      touched_.emplace();
      subscriber_.emplace(is_inproc() ? socket_.fd() : peers_.fd(), [this] { attend(); });
    }
    transports::refuse_taken_path(address);
    const std::string text = address.text();
    if (os::restarting(
            [&] { return (address.binds ? zmq_bind : zmq_connect)(socket_.get(), text.c_str()); }) != 0)
      refuse_address(address, errno == EADDRINUSE, zmq_strerror(errno));
  }

  bool try_send(Message& message) override {
    const std::lock_guard lock(mutex_);
    look();
    if (is_unheard()) {
      loans_.note_dropped();
      message.reset();
      return true;
    }
    // Over inproc the receiver gets these very bytes, and may write to them.
    if (is_inproc() && settings_.type != SocketType::pub) copy_parts(message, Which::read_only);
    if (has_thread_sanitizer()) copy_parts(message, Which::all);
    for (const std::string& frame : std::exchange(envelope_, {})) {
      if (os::restarting([&] {
            return zmq_send(socket_.get(), frame.data(), frame.size(), ZMQ_DONTWAIT | ZMQ_SNDMORE);
          }) < 0)
        return false;
    }
    return loans_.lend(socket_.get(), message);
  }

  bool can_send() override {
    const std::lock_guard lock(mutex_);
    look();
    return (events() & ZMQ_POLLOUT) != 0;
  }

  Message try_receive() override {
    const std::lock_guard lock(mutex_);
    if (settings_.type == SocketType::pair && loans_.unsent() != 0) look();
    std::vector<Message> parts;
    std::uint64_t size = 0;
    envelope_.clear();
    for (bool more = true, in_envelope = settings_.type == SocketType::rep; more;) {
      std::unique_ptr<zmq_msg_t, transports::Host::Free> frame(new zmq_msg_t, free_frame);
      zmq_msg_init(frame.get());
      if (os::restarting([&] { return zmq_msg_recv(frame.get(), socket_.get(), ZMQ_DONTWAIT); }) < 0)
        return {};
      const std::span bytes(static_cast<std::byte*>(zmq_msg_data(frame.get())), zmq_msg_size(frame.get()));
      more = zmq_msg_more(frame.get()) != 0;
      if (in_envelope) {
        envelope_.emplace_back(reinterpret_cast<const char*>(bytes.data()), bytes.size());
        in_envelope = !bytes.empty();
        if (!more) {  // it was no request
          envelope_.clear();
          more = in_envelope = true;
        }
        continue;
      }
      size += bytes.size();
      Message part = host_.wrap(bytes, settings_.type != SocketType::sub, frame.release(), free_frame);
      if (has_thread_sanitizer()) copy_parts(part, Which::all);
      if (!more && parts.empty() && size <= most_bytes()) return part;
      parts.push_back(std::move(part));
    }
    if (size > most_bytes()) transports::refuse_oversized(size, settings_.max_size);
    return Message::join(parts);
  }

  std::size_t unsent() override {
    if (is_inproc()) return 0;
    const std::lock_guard lock(mutex_);
    // Messages go from libzmq to the kernel, so the looks must go that way too, or both could miss one.
    const std::size_t lent = loans_.lent();
    // A connection that has ended has no bytes left either, so its end is looked for in between.
    const std::uint64_t bytes = peers_.bytes_in_kernel();
    look();
    loans_.note_kernel(bytes);
    return std::max(lent, loans_.unsent());
  }

  transports::Losses losses() override {
    const std::lock_guard lock(mutex_);
    look();
    return {loans_.lost()};
  }

  transports::Peers peers() override {
    const std::lock_guard lock(mutex_);
    if (touched_) touched_->clear();
    return count_peers();
  }

  std::vector<int> fds(transports::Interest /*interest*/) override {
    const std::lock_guard lock(mutex_);
    std::vector<int> all{socket_.fd(), peers_.fd()};
    if (touched_) all.push_back(touched_->fd());
    return all;
  }

 private:
  enum class Which : std::uint8_t { read_only, all };

  [[nodiscard]] bool is_inproc() const { return settings_.address.scheme == "inproc"; }
  [[nodiscard]] bool has_gate() const {
    return settings_.type == SocketType::pair && settings_.address.binds && !is_inproc();
  }

  /// Before each call of a socket that sends, as ZeromqLoans needs.
  const transports::Peers& look() {
    const std::uint64_t left = std::exchange(seen_, peers_.look()).left;
    if (seen_.left != left && owes_delivery(settings_) && !is_inproc())
      loans_.note_departure(settings_.type == SocketType::pair && !settings_.address.binds,
                            peers_.take_stranded());
    return seen_;
  }

  transports::Peers count_peers() {
    transports::Peers peers = look();
    events();
    if (settings_.type != SocketType::pub) return peers;
    for (char kind = 0; os::restarting([&] { return zmq_recv(socket_.get(), &kind, 1, ZMQ_DONTWAIT); }) >= 0;)
      subscriptions_ += kind == 1 ? 1 : (kind == 0 ? -1 : 0);
    // A subscriber hears nothing before its subscription has arrived.
    peers.joined =
        peers.left +
        std::min(peers.connected(), static_cast<std::uint64_t>(std::max<std::int64_t>(subscriptions_, 0)));
    return peers;
  }

  /// Whether a lossless pub has nobody to send to.
  bool is_unheard() {
    if (settings_.type != SocketType::pub || settings_.lossy) return false;
    return (seen_.connected() == 0 || subscriptions_ <= 0) && count_peers().connected() == 0;
  }

  /// For the gate. The pair is free once its last peer has gone and all of that one's messages are read.
  bool admits() {
    std::unique_lock lock(mutex_);
    const bool had_peer = look().joined != 0;
    bool is_free = !peers_.has_admitted_one();
    if (is_free && had_peer) {
      // libzmq announces the end of a connection a moment before it tells the socket.
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      lock.lock();
      look();
      is_free = (events() & ZMQ_POLLIN) == 0;
    }
    if (is_free) peers_.note_admission();
    if (touched_) touched_->ring();  // these calls may have taken a wake-up away from the program
    return is_free;
  }

  void attend() {
    const Handover handover;
    const std::lock_guard lock(mutex_);
    count_peers();
    if (touched_) touched_->ring();
  }

  /// With room for an end marker.
  [[nodiscard]] std::uint64_t most_bytes() const { return settings_.max_size + 64; }

  template <class Value>
  void set(int option, Value value) {
    if (zmq_setsockopt(socket_.get(), option, &value, sizeof value) != 0)
      fail(Errc::system, "cannot set ZeroMQ's option ", option, ": ", zmq_strerror(errno));
  }

  void configure() {
    const SocketType type = settings_.type;
    set(ZMQ_SNDHWM, settings_.send_buffer);
    set(ZMQ_RCVHWM, settings_.receive_buffer);
    if (settings_.send_kernel_buffer != 0) set(ZMQ_SNDBUF, settings_.send_kernel_buffer);
    if (settings_.receive_kernel_buffer != 0) set(ZMQ_RCVBUF, settings_.receive_kernel_buffer);
    set(ZMQ_MAXMSGSIZE, static_cast<std::int64_t>(most_bytes()));
    set(ZMQ_IPV6, settings_.address.is_ipv6() ? 1 : 0);
    if (const transports::KeepAlive times(settings_.keep_alive); settings_.keep_alive.count() != 0) {
      set(ZMQ_TCP_KEEPALIVE, 1);
      set(ZMQ_TCP_KEEPALIVE_IDLE, times.idle);
      set(ZMQ_TCP_KEEPALIVE_INTVL, times.interval);
      set(ZMQ_TCP_KEEPALIVE_CNT, transports::KeepAlive::probes);
    }
    // Nothing is queued for a peer that may never come. A receiver would lose what it has when its peer
    // leaves.
    if (type == SocketType::push || type == SocketType::pub) set(ZMQ_IMMEDIATE, 1);
    if (is_inproc()) set(ZMQ_LINGER, 1000);  // with 0, the peer would drop what it has yet to read
    if (type == SocketType::pub) set(ZMQ_XPUB_VERBOSER, 1);
    if (type == SocketType::pub) set(ZMQ_XPUB_NODROP, settings_.lossy ? 0 : 1);
    if (type == SocketType::sub) zmq_setsockopt(socket_.get(), ZMQ_SUBSCRIBE, "", 0);
    if (type == SocketType::rep) set(ZMQ_ROUTER_MANDATORY, 1);
    if (type == SocketType::req) set(ZMQ_REQ_RELAXED, 1);
    if (type == SocketType::req) set(ZMQ_REQ_CORRELATE, 1);
  }

  /// Also works off libzmq's commands, which is what quietens its descriptor.
  int events() {
    int events = 0;
    std::size_t size = sizeof events;
    os::restarting([&] { return zmq_getsockopt(socket_.get(), ZMQ_EVENTS, &events, &size); });
    return events;
  }

  /// ThreadSanitizer does not see how libzmq's thread gets a buffer, so under it that never gets the
  /// program's.
  void copy_parts(Message& message, Which which) {
    if (which == Which::read_only && message.part_count() == 1 && message.is_writable()) return;
    std::vector<Message> parts = message.split();
    for (Message& part : parts) {
      if (which == Which::read_only && part.is_writable()) continue;
      Message copy = host_.allocate_private(part.size());
      std::ranges::copy(part.bytes(), copy.writable().begin());
      host_.count_copy(part.size());
      part = std::move(copy);
    }
    message = Message::join(parts);
  }

  transports::SocketSettings settings_;
  transports::Host& host_;
  std::shared_ptr<ZmqContext> context_;
  ZmqHandle socket_;
  ZeromqPeers peers_;
  transports::Peers seen_;  // at the last look
  ZeromqLoans loans_;
  std::vector<std::string> envelope_;  // of the request that is open
  std::int64_t subscriptions_ = 0;
  std::mutex mutex_;                 // between the program and the gate or the subscriber
  std::optional<os::Flag> touched_;  // by one of those
  std::optional<ZeromqGate> gate_;
  std::optional<os::Attendant> subscriber_;
};

}  // namespace

transports::Socket* open_zeromq_socket(const transports::SocketSettings& settings, transports::Host& host) {
  return new ZeromqSocket(settings, host);
}

}  // namespace shmbroker::detail
