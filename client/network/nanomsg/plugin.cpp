// The nanomsg transport, on nng. A buffer that nng allocated or received is sent without a copy.
#include <netdb.h>
#include <nng/nng.h>
#include <nng/protocol/pair0/pair.h>
#include <nng/protocol/pipeline0/pull.h>
#include <nng/protocol/pipeline0/push.h>
#include <nng/protocol/pubsub0/pub.h>
#include <nng/protocol/pubsub0/sub.h>
#include <nng/protocol/reqrep0/rep.h>
#include <nng/protocol/reqrep0/req.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <list>
#include <mutex>

#include "client/network/ipc_path.hpp"
#include "client/network/nanomsg/packing.hpp"
#include "client/network/nanomsg/watched_socket.hpp"
#include "os/thread.hpp"

namespace shmbroker::transports {
namespace {

using namespace std::chrono_literals;

void free_body(void* body) { nng_msg_free(static_cast<nng_msg*>(body)); }

std::span<std::byte> bytes_of(nng_msg* body) {
  return {static_cast<std::byte*>(nng_msg_body(body)), nng_msg_len(body)};
}

/// nng counts the bytes of a transfer in 32 bits.
void check_size(std::uint64_t size) {
  if (size < (std::uint64_t{1} << 32U) - 4096) return;
  throw Error(Errc::too_large,
              "cannot send " + std::to_string(size) +
                  " bytes: a message on nanomsg must be under 4 GiB; split it, or use zeromq or ofi");
}

/// nng looks a name up at each attempt, and takes the first answer. It can be held to one family, but then
/// finds nothing on a machine whose only address of that family is the loopback.
std::string url_of(Address address) {
  const int family = address.is_ipv6() ? AF_INET6 : AF_INET;
  for (const int asked : {family, AF_UNSPEC}) {
    addrinfo hints{};
    hints.ai_flags = AI_ADDRCONFIG;
    hints.ai_family = asked;
    addrinfo* found = nullptr;
    if (address.host_name.empty() || ::getaddrinfo(address.host_name.c_str(), nullptr, &hints, &found) != 0)
      continue;
    const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> first(found, &::freeaddrinfo);
    if (first->ai_family != family) continue;
    if (asked != AF_UNSPEC) address.scheme += address.is_ipv6() ? "6" : "4";
    return address.text();
  }
  address.host_name.clear();
  return address.text();
}

/// Over inproc, what is under way lies in the sending socket and would go with it. So that one stays open
/// behind its Sender, until its address is used again.
class Lingerers {
 public:
  static void add(const Address& address, std::unique_ptr<WatchedSocket> socket) {
    const std::lock_guard lock(all().mutex_);
    all().sockets_.emplace_back(address.place, std::move(socket));
  }

  static void make_way(const Address& address) {
    const std::lock_guard lock(all().mutex_);
    all().sockets_.remove_if([&](const auto& entry) {
      return (address.binds && entry.first == address.place) || entry.second->written_by_pipes().empty();
    });
  }

 private:
  static Lingerers& all() {
    static auto& instance = *new Lingerers;  // a program's static objects may outlive ours
    return instance;
  }

  std::mutex mutex_;
  std::list<std::pair<std::string, std::unique_ptr<WatchedSocket>>> sockets_;
};

class NanomsgSocket final : public Socket {
 public:
  NanomsgSocket(const SocketSettings& settings, Host& host) : settings_(settings), host_(host) {
    if (settings.type == SocketType::pub && !settings.lossy)
      throw Error(Errc::conflict,
                  "nanomsg's pub is always lossy; leave `lossy` out, or use another transport");
    constexpr std::array openers{nng_push0_open, nng_pull0_open, nng_pub0_open, nng_sub0_open,
                                 nng_req0_open,  nng_rep0_open,  nng_pair0_open};
    socket_ = std::make_unique<WatchedSocket>(openers.at(static_cast<std::size_t>(settings.type)), settings);
    const nng_socket socket = socket_->handle();
    // Not every protocol has these two.
    nng_socket_set_int(socket, NNG_OPT_SENDBUF, std::min(settings.send_buffer, 8192));
    nng_socket_set_int(socket, NNG_OPT_RECVBUF, std::min(settings.receive_buffer, 8192));
    check(nng_socket_set_size(socket, NNG_OPT_RECVMAXSZ,
                              std::min<std::uint64_t>(settings.max_size + most_packing_bytes, UINT32_MAX)),
          "limit its input");
    check(nng_socket_set_ms(socket, NNG_OPT_RECONNMINT, 100), "set its retries");
    check(nng_socket_set_ms(socket, NNG_OPT_RECONNMAXT, 0), "set its retries");
    if (settings.type == SocketType::sub)
      check(nng_socket_set(socket, NNG_OPT_SUB_SUBSCRIBE, "", 0), "subscribe");
    if (settings.type == SocketType::req)
      check(nng_socket_set_ms(socket, NNG_OPT_REQ_RESENDTIME, NNG_DURATION_INFINITE), "stop resending");
    if (settings.type == SocketType::rep)
      check(nng_socket_set_ms(socket, NNG_OPT_SENDTIMEO, 1000), "bound its replies");

    const Address& address = settings.address;
    refuse_taken_path(address);
    if (address.scheme == "inproc") Lingerers::make_way(address);
    const std::string url = url_of(address);
    const int result = address.binds ? nng_listen(socket, url.c_str(), nullptr, 0)
                                     : nng_dial(socket, url.c_str(), nullptr, NNG_FLAG_NONBLOCK);
    if (result != 0) refuse_address(address, result == NNG_EADDRINUSE, nng_strerror(result));
  }

  ~NanomsgSocket() override {
    if (sent_ == 0 || settings_.type == SocketType::req) return;
    if (settings_.address.scheme == "inproc") {
      Lingerers::add(settings_.address, std::move(socket_));
    } else {
      // An nng peer that finds the end of the connection beside the last bytes may drop those.
      for (const auto end = os::Clock::now() + 100ms; peers().connected() != 0 && os::Clock::now() < end;)
        os::poll_until(socket_->changed().fd(), POLLIN, end);
    }
  }

  Message allocate(std::size_t size, std::size_t alignment) override {
    check_size(size);
    nng_msg* body = nullptr;
    check(nng_msg_alloc(&body, size + alignment), "allocate " + std::to_string(size) + " bytes");
    const std::size_t skip = -reinterpret_cast<std::uintptr_t>(nng_msg_body(body)) % alignment;
    return host_.wrap(bytes_of(body).subspan(skip, size), true, body, free_body);
  }

  bool try_send(Message& message) override {
    check_size(packed_size(message));
    if (!can_send()) return false;
    if (needs_packing(message) || host_.context_of(message, free_body) == nullptr) {
      Message packed = allocate(packed_size(message), 1);
      pack(message, packed.writable());
      for (const auto part : message.parts()) host_.count_copy(part.size());
      if (!hand_over(packed)) return false;
      message.reset();
      return true;
    }
    return hand_over(message);
  }

  bool can_send() override {
    if (settings_.type == SocketType::pub || settings_.type == SocketType::rep) return true;
    return socket_->peers().connected() != 0 &&
           (settings_.type == SocketType::req || os::poll_now(socket_->fd_for(NNG_OPT_SENDFD), POLLIN) != 0);
  }

  Message try_receive() override {
    nng_msg* body = nullptr;
    if (nng_recvmsg(socket_->handle(), &body, NNG_FLAG_NONBLOCK) != 0) return {};
    if (settings_.type == SocketType::pair) socket_->note_heard();
    return unpack(host_.wrap(bytes_of(body), settings_.type != SocketType::sub, body, free_body),
                  settings_.max_size, host_);
  }

  /// From nng's statistics, which miss what a pub drops, and the message that a pipe may have had when it
  /// broke. Where that can be, a count that has stood still for a while is taken as the end.
  std::size_t unsent() override {
    if (settings_.address.scheme == "inproc") return 0;
    const std::uint64_t written = socket_->count_written();
    const Peers peers = socket_->peers();
    const auto now = os::Clock::now();
    if (std::exchange(progress_, written + sent_) != written + sent_) last_progress_ = now;
    const bool exact = settings_.type != SocketType::pub && written + peers.left < sent_;
    // A pub writes each message once for each peer.
    const std::uint64_t due = sent_ * (settings_.type == SocketType::pub ? peers.joined : 1);
    return written >= due || (!exact && now - last_progress_ > 100ms) ? 0 : due - written;
  }

  /// What has stood still for too long to count as unsent.
  Losses losses() override {
    if (settings_.type == SocketType::pub || settings_.address.scheme == "inproc" ||
        socket_->peers().left == 0 || unsent() != 0)
      return {};
    return {sent_ - std::min(socket_->count_written(), sent_)};
  }

  std::map<std::uint64_t, std::uint64_t> written_by_peer() override { return socket_->written_by_pipes(); }

  Peers peers() override {
    socket_->changed().clear();
    if (epoll_event edge{}; room_) ::epoll_wait(room_->fd(), &edge, 1, 0);
    return socket_->peers();
  }

  std::vector<int> fds(Interest interest) override {
    std::vector<int> all{socket_->changed().fd(), socket_->trial_end().fd()};
    if (interest == Interest::receiving) all.push_back(socket_->fd_for(NNG_OPT_RECVFD));
    // nng's descriptor says that there is room even with no peer, so only its edges are used.
    if (interest == Interest::sending) all.push_back(room().fd());
    return all;
  }

 private:
  const os::Epoll& room() {
    if (!room_) room_.emplace().add(socket_->fd_for(NNG_OPT_SENDFD), EPOLLIN | EPOLLET);
    return *room_;
  }

  /// For the one reference to a body of nng's.
  bool hand_over(Message& message) {
    auto* body = static_cast<nng_msg*>(host_.context_of(message, free_body));
    nng_msg_header_clear(body);
    nng_msg_trim(body, static_cast<std::size_t>(message.bytes().data() - bytes_of(body).data()));
    nng_msg_chop(body, nng_msg_len(body) - message.size());
    // A rep has one try, and its pipe may count as busy for a moment after the reply before has arrived.
    const int flags = settings_.type == SocketType::rep ? 0 : NNG_FLAG_NONBLOCK;
    if (nng_sendmsg(socket_->handle(), body, flags) != 0) return false;
    host_.disown(message);
    ++sent_;
    return true;
  }

  SocketSettings settings_;
  Host& host_;
  std::uint64_t sent_ = 0;
  std::uint64_t progress_ = 0;
  os::Clock::time_point last_progress_{};
  std::optional<os::Epoll> room_;
  std::unique_ptr<WatchedSocket> socket_;
};

/// nng starts its threads and their two descriptors with the first socket, and does not survive a failure.
void start_nng() {
  const auto cores = static_cast<std::size_t>(::sysconf(_SC_NPROCESSORS_ONLN));
  os::require_spare_threads(std::min<std::size_t>(2 * cores, 16) + std::min<std::size_t>(cores, 256) + 7);
  static auto& claims = *new std::vector<os::Claim>;  // for as long as the process lives
  claims = os::claim_made_by(2, [] {
    nng_socket first{};
    check(nng_pull0_open(&first), "start");
    nng_close(first);
  });
}

}  // namespace

extern "C" SHMBROKER_API Socket* shmbroker_open_socket(const SocketSettings& settings, Host& host) {
  os::withhold_from_children();
  static const pid_t first_user = (start_nng(), ::getpid());
  if (::getpid() != first_user)  // nng would abort
    throw Error(Errc::forked,
                "nng cannot work in a child of a process that has used it; open nanomsg channels only after "
                "the fork, or use zeromq");
  return new NanomsgSocket(settings, host);
}

}  // namespace shmbroker::transports
