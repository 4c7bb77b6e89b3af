// The ofi transport, on libfabric's connected endpoints. A provider may move data only while it is called, so
// each socket has a thread, which alone makes those calls. Two queues lie between it and the program.
#include <netdb.h>
#include <poll.h>

#include <csignal>
#include <cstring>
#include <list>
#include <mutex>
#include <thread>

#include "client/network/keep_alive.hpp"
#include "client/network/ofi/connection.hpp"
#include "client/network/ofi/descriptors.hpp"
#include "os/epoll.hpp"
#include "os/thread.hpp"

namespace shmbroker::transports::ofi {
namespace {

using namespace std::chrono_literals;

/// What is read ahead of the program lies in its session, so no message begins beyond this.
constexpr std::uint64_t most_bytes_ahead = std::uint64_t{32} << 20U;
constexpr auto retry_interval = 100ms;

Owned<fi_info> find_provider(const Address& address) {
  const Owned<fi_info> hints(fi_allocinfo());
  if (!hints) throw std::bad_alloc();
  hints->ep_attr->type = FI_EP_MSG;
  hints->caps = FI_MSG | FI_RMA;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->addr_format = address.is_ipv6() ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  hints->fabric_attr->prov_name = ::strdup(address.scheme.c_str());
  fi_info* found = nullptr;
  if (const int result = fi_getinfo(FI_VERSION(1, 9), address.place.c_str(), address.port.c_str(),
                                    address.binds ? FI_SOURCE : 0, hints.get(), &found);
      result != 0) {
    throw Error(Errc::unavailable, "libfabric has no " + address.scheme + " provider for " + address.text() +
                                       " (" + fi_strerror(-result) +
                                       "); `fi_info -t FI_EP_MSG` lists those there are");
  }
  Owned<fi_info> info(found);
  // The cache notices this process's unmappings, but not that the daemon has given pages back.
  if (const char* cached = ::secure_getenv("FI_MR_CACHE_MAX_COUNT");
      address.scheme == "verbs" && (cached == nullptr || std::strcmp(cached, "0") != 0)) {
    throw Error(Errc::conflict,
                "libfabric's registration cache would keep pages that the session has given back; start "
                "this program with FI_MR_CACHE_MAX_COUNT=0");
  }
  return info;
}

/// The number that its host has now, or the one from before if the name is not known at the moment.
std::string look_up_again(const Address& address) {
  addrinfo hints{};
  hints.ai_family = address.is_ipv6() ? AF_INET6 : AF_INET;
  addrinfo* found = nullptr;
  if (address.host_name.empty() || ::getaddrinfo(address.host_name.c_str(), nullptr, &hints, &found) != 0)
    return address.place;
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owned(found, &::freeaddrinfo);
  std::array<char, NI_MAXHOST> number{};
  ::getnameinfo(found->ai_addr, found->ai_addrlen, number.data(), number.size(), nullptr, 0, NI_NUMERICHOST);
  return number.data();
}

std::uint64_t size_of(const Message& message) {
  std::uint64_t size = 0;
  for (const auto part : message.parts()) size += part.size();
  return size;
}

class OfiSocket final : public Socket, private Exchange {
 public:
  OfiSocket(const SocketSettings& settings, Host& host)
      : settings_(settings), host_(host), target_(settings.address), info_(find_provider(target_)) {
    const auto no_forks = os::hold_off_forks();
    fabric_ = make<fid_fabric>("open a fabric",
                               [&](auto made) { return fi_fabric(info_->fabric_attr, made, nullptr); });
    fi_eq_attr attributes{};
    attributes.wait_obj = FI_WAIT_FD;
    events_ = make<fid_eq>("open an event queue",
                           [&](auto made) { return fi_eq_open(fabric_.get(), &attributes, made, nullptr); });
    events_fd_ = wait_fd_of(events_->fid);
    claims_ = claim_queue(events_fd_);
    if (settings.address.binds) listen();

    thread_ = os::start_without_signals([this](const std::stop_token& stop) { run(stop); });
  }
  OfiSocket(const OfiSocket&) = delete;
  OfiSocket& operator=(const OfiSocket&) = delete;
  ~OfiSocket() override {
    thread_ = {};
    connections_.clear();
    if (!listener_) return;
    for (std::size_t rounds = 2 * shut_sockets(events_fd_); rounds > 0; --rounds) {
      Event event;
      if (read_event(event) && event.is(FI_CONNREQ)) reject(*Owned<fi_info>(event.entry().info));
    }
  }

  bool try_send(Message& message) override {
    if (!can_send()) return false;
    const std::lock_guard lock(mutex_);
    outbox_.push_back(std::move(message));
    ++unsent_;
    if (outbox_.size() == 1) kick_.ring();
    return true;
  }

  bool can_send() override {
    const std::lock_guard lock(mutex_);
    if (failure_ && settings_.type == SocketType::push)
      std::rethrow_exception(std::exchange(failure_, nullptr));
    if (obstacle_ && unsent_ != 0) std::rethrow_exception(obstacle_);
    return unsent_ < peers_.connected() * static_cast<std::uint64_t>(settings_.send_buffer);
  }

  Message try_receive() override {
    const std::lock_guard lock(mutex_);
    if (inbox_.empty() && failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    if (inbox_.empty() && obstacle_ && unsent_ == 0) std::rethrow_exception(obstacle_);
    if (inbox_.empty()) return {};
    Message message = std::move(inbox_.front());
    inbox_.pop_front();

    bytes_ahead_ -= size_of(message);
    if (std::exchange(awaits_room_, false)) kick_.ring();
    return message;
  }

  std::size_t unsent() override {
    const std::lock_guard lock(mutex_);
    return unsent_;
  }

  Losses losses() override {
    const std::lock_guard lock(mutex_);
    return losses_;
  }

  void check_sending() override {
    const std::lock_guard lock(mutex_);
    if (obstacle_ && unsent_ != 0) std::rethrow_exception(obstacle_);
  }

  Peers peers() override {
    changed_.clear();
    const std::lock_guard lock(mutex_);
    return peers_;
  }

  std::vector<int> fds(Interest /*interest*/) override { return {changed_.fd()}; }

 private:
  struct Event {
    [[nodiscard]] const fi_eq_cm_entry& entry() const {
      return *reinterpret_cast<const fi_eq_cm_entry*>(buffer.data());
    }
    [[nodiscard]] bool is(std::uint32_t wanted) const { return !error && kind == wanted; }

    std::uint32_t kind = 0;
    alignas(fi_eq_cm_entry) std::array<std::byte, 512> buffer{};  // with room for a stranger's data
    std::optional<fi_eq_err_entry> error{};
  };

  template <class Change>
  void announce(Change change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.ring();
  }

  bool has_room(std::uint64_t coming) override {
    const std::lock_guard lock(mutex_);
    const bool full =
        std::ssize(inbox_) >= settings_.receive_buffer || bytes_ahead_ + coming >= most_bytes_ahead;
    awaits_room_ = awaits_room_ || full;
    return !full && settings_.type != SocketType::push;
  }

  Message allocate_part(std::size_t size) override {
    // Memory may come back only once this thread has delivered what it has read, so it waits only briefly.
    return *host_.allocate_landing(size, 1ms);
  }

  std::weak_ptr<const os::Area> find_area(const std::byte* byte) override { return host_.find_area(byte); }

  void deliver(Message message) override {
    announce([&] {
      bytes_ahead_ += size_of(message);
      inbox_.push_back(std::move(message));
    });
  }

  void note_sent(std::size_t messages) override {
    if (messages != 0) announce([&] { unsent_ -= messages; });
  }

  void listen() {
    fid_pep* made = nullptr;
    int result = fi_passive_ep(fabric_.get(), info_.get(), &made, nullptr);
    listener_.reset(result == 0 ? made : nullptr);
    if (result == 0) result = fi_pep_bind(made, &events_->fid, 0);
    if (result == 0) result = fi_listen(made);
    if (result != 0) refuse_address(settings_.address, result == -FI_EADDRINUSE, fi_strerror(-result));
    turn_on_keep_alive(settings_);
    guard_sockets(events_fd_);
  }

  void run(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { kick_.ring(); });
    while (!stop.stop_requested()) {
      try {
        if (!listener_ && connections_.empty() && os::Clock::now() >= next_attempt_) connect();
        read_events();
        if (listener_ && os::Clock::now() >= next_guard_) {
          guard_sockets(events_fd_);
          next_guard_ = os::Clock::now() + 1s;
        }
        dispatch();
        sleep(progress());
      } catch (const std::exception&) {
        announce([&] { failure_ = std::current_exception(); });
        os::poll_until(kick_.fd(), POLLIN, os::Clock::now() + retry_interval);
      }
    }
  }

  void connect() {
    next_attempt_ = os::Clock::now() + retry_interval;
    if (const std::string number = look_up_again(target_); number != target_.place) {
      Address moved = target_;
      moved.place = number;
      info_ = find_provider(moved);
      target_ = moved;
    }
    add_connection(*info_,
                   [&](fid_ep& endpoint) { return fi_connect(&endpoint, info_->dest_addr, nullptr, 0); });
  }

  template <class Begin>
  void add_connection(fi_info& info, Begin begin) {
    const auto no_forks = os::hold_off_forks();
    const Connection& connection =
        connections_.emplace_back(*fabric_, *events_, info, exchange(), settings_.max_size);
    if (begin(connection.endpoint()) != 0) connections_.pop_back();
    guard_sockets(events_fd_);
  }

  /// False if there is none.
  bool read_event(Event& event) {
    errno = 0;  // the tcp provider takes an old EAGAIN for that of a connection which has in fact ended
    const ssize_t result =
        fi_eq_read(events_.get(), &event.kind, event.buffer.data(), event.buffer.size(), 0);
    cannot_accept_ = errno == EMFILE || errno == ENFILE;
    return result == -FI_EAVAIL ? fi_eq_readerr(events_.get(), &event.error.emplace(), 0) >= 0 : result >= 0;
  }

  void read_events() {
    for (Event event; read_event(event); event.error.reset()) {
      const auto connection =
          std::ranges::find(connections_, event.error ? event.error->fid : event.entry().fid,
                            [](const Connection& one) { return &one.endpoint().fid; });
      if (event.is(FI_CONNREQ)) {
        accept(Owned<fi_info>(event.entry().info));
      } else if (connection != connections_.end() && event.is(FI_CONNECTED)) {
        connection->is_up = true;
        if (!listener_) turn_on_keep_alive(settings_);
        announce([&] { ++peers_.joined; });
      } else if (connection != connections_.end()) {
        step(connection, event.error ? describe(*event.error) : "the peer has closed the connection");
      }
    }
  }

  void reject(const fi_info& request) { fi_reject(listener_.get(), request.handle, nullptr, 0); }

  void accept(const Owned<fi_info>& request) {
    if (settings_.type == SocketType::pair && !connections_.empty()) return reject(*request);
    try {
      add_connection(*request, [](fid_ep& endpoint) { return fi_accept(&endpoint, nullptr, 0); });
    } catch (const Error&) {
      reject(*request);
      throw;
    }
  }

  /// Gives each message to the next connection that can take it, which then goes to the back.
  void dispatch() {
    kick_.clear();
    const std::lock_guard lock(mutex_);
    for (; !outbox_.empty(); outbox_.pop_front()) {
      const auto next = std::ranges::find_if(connections_, &Connection::can_take);
      if (next == connections_.end()) return;
      next->take(std::move(outbox_.front()));
      connections_.splice(connections_.end(), connections_, next);
    }
  }

  /// Returns how long the thread may sleep.
  os::Clock::duration progress() {
    for (auto next = connections_.begin(); next != connections_.end();) step(next++, std::nullopt);
    std::exception_ptr obstacle;
    for (const Connection& connection : connections_) obstacle = obstacle ? obstacle : connection.obstacle();
    const std::lock_guard lock(mutex_);
    if (!std::exchange(obstacle_, obstacle) && obstacle) changed_.ring();
    if (!outbox_.empty() && std::ranges::any_of(connections_, &Connection::can_take)) return 0s;
    if (std::ranges::any_of(connections_, &Connection::is_stalled)) return 1ms;
    return !listener_ && connections_.empty() ? os::Clock::duration(retry_interval) : 1s;
  }

  std::string describe(const fi_eq_err_entry& error) {
    return describe_failure(error.err, error.prov_errno == 0 ? nullptr
                                                             : fi_eq_strerror(events_.get(), error.prov_errno,
                                                                              error.err_data, nullptr, 0));
  }

  /// `ending` is what the event said, if one has ended the connection.
  void step(std::list<Connection>::iterator connection, std::optional<std::string> ending) {
    try {
      if (connection->progress() && !ending) return;
    } catch (const Error& error) {
      ending = error.what();
      announce([&] { failure_ = std::current_exception(); });
    }
    const std::string detail = ending.value_or(connection->detail());
    const std::size_t unread = connection->count_unread();
    const bool was_up = connection->is_up;
    connections_.erase(connection);
    // In one step, so that nobody finds nothing unsent and nothing lost.
    announce([&] {
      if (unread != 0 || losses_.messages == 0) losses_.detail = detail;
      losses_.messages += unread;
      unsent_ -= unread;
      peers_.left += was_up ? 1 : 0;
    });
  }

  void sleep(os::Clock::duration longest) {
    std::vector<fid*> queues{&events_->fid};
    std::vector<pollfd> fds{{kick_.fd(), POLLIN, 0}, {cannot_accept_ ? -1 : events_fd_, POLLIN, 0}};
    for (const Connection& connection : connections_) {
      if (!connection.is_up) continue;
      queues.push_back(&connection.completions());
      fds.push_back({connection.fd(), POLLIN, 0});
    }
    const timespec pause =
        os::to_timespec(cannot_accept_ ? std::min<os::Clock::duration>(longest, retry_interval) : longest);
    errno = 0;  // as in read_event
    if (fi_trywait(fabric_.get(), queues.data(), static_cast<int>(queues.size())) == 0)
      ::ppoll(fds.data(), fds.size(), &pause, nullptr);
    if (fds[1].revents != 0) next_guard_ = {};
  }

  Exchange& exchange() { return *this; }

  SocketSettings settings_;
  Host& host_;
  os::Flag kick_;     // for the thread
  os::Flag changed_;  // for the program

  std::mutex mutex_;
  std::deque<Message> outbox_;
  std::deque<Message> inbox_;
  std::size_t unsent_ = 0;

  std::uint64_t bytes_ahead_ = 0;
  bool awaits_room_ = false;
  Peers peers_;
  Losses losses_;
  std::exception_ptr failure_;   // is thrown once
  std::exception_ptr obstacle_;  // is thrown for as long as it lasts

  Address target_;  // with the latest number of its host
  Owned<fi_info> info_;
  Owned<fid_fabric> fabric_;
  Owned<fid_eq> events_;
  int events_fd_ = -1;
  std::vector<os::Claim> claims_;
  Owned<fid_pep> listener_;
  std::list<Connection> connections_;
  os::Clock::time_point next_attempt_{};
  os::Clock::time_point next_guard_{};  // of sockets that the provider has accepted by itself
  bool cannot_accept_ = false;          // for want of descriptors, so the listener stays readable
  std::jthread thread_;
};

}  // namespace

extern "C" SHMBROKER_API Socket* shmbroker_open_socket(const SocketSettings& settings, Host& host) {
  os::withhold_from_children();
  return new OfiSocket(settings, host);
}

}  // namespace shmbroker::transports::ofi
