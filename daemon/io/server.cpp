#include "io/server.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include "io/log.hpp"
#include "os/memfd.hpp"
#include "proto/crash_point.hpp"

namespace shmbroker::io {
namespace {

using namespace std::chrono_literals;
using proto::to_failure;

os::Fd accept_from(const os::Fd& listener) {
  return os::Fd(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

core::Subject subject_of(const auto& peer) { return {.uid = peer.uid, .pid = peer.pid}; }

void send_failure(const os::Fd& socket, const proto::Failure& failure) {
  os::send_packet(socket, proto::encode(proto::Envelope<proto::Reply>{0, failure}));
}

}  // namespace

Server::Server(EventLoop& loop, RuntimeFolder& folder, const core::Limits& limits, Inheritance inheritance)
    : loop_(loop),
      surroundings_{loop, folder,
                    [this](std::uint64_t token, bool broken) {
                      broken ? broker_.doorbell_broken(token) : broker_.doorbell(token);
                    }},
      host_(surroundings_),
      broker_(host_, limits, ::geteuid()) {
  broker_.registry().restore(host_.recover(std::move(inheritance.stored)));
  listener_ = inheritance.listener ? std::move(inheritance.listener) : folder.listen();
  spare_ = listener_.duplicate();
  loop.on_readable(listener_source_, listener_, [this] { accept(); });
  loop.on_timer(timer_, [this] { on_timer(); });
}

void Server::set_limits(const core::Limits& limits) {
  accounts_.set_limits(limits);
  // What waits for memory may fit now, or never.
  for (const auto& [key, session] : broker_.registry().sessions()) broker_.registry().schedule(*session);
}

void Server::set_timer() {
  std::optional<core::TimePoint> next = broker_.registry().next_due();
  if (next_chores_) next = std::min(next.value_or(*next_chores_), *next_chores_);
  timer_.set_time(deferred_.empty() ? next : host_.now());
}

void Server::end_sessions() {
  core::Registry& registry = broker_.registry();
  while (!registry.sessions().empty()) {
    registry.end(*registry.sessions().begin()->second, proto::Fate::running, "ended with the daemon");
  }
}

void Server::accept() {
  os::Fd socket = accept_from(listener_);
  if (!socket) {
    if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) return;
    const std::string cause = std::generic_category().message(errno);
    spare_.reset();
    if (const os::Fd refused = accept_from(listener_)) {
      send_failure(refused, to_failure(Errc::limit_exceeded,
                                       "the daemon cannot take another connection: " + cause +
                                           "; end some clients, or raise its limit on open files"));
    } else {
      listener_source_.set_enabled(false);  // or the loop would spin on it
      next_chores_ = host_.now() + 100ms;
    }
    log_refusal("cannot accept a connection: " + cause);
    spare_.reset(::dup(listener_.get()));
    return;
  }

  const os::Credentials peer = os::peer_credentials(socket);
  const std::optional<proto::Failure> excess = check_quota(peer.uid);
  if (excess && !make_room_on_probation(peer.uid)) return turn_away(std::move(socket), peer, *excess);
  const auto place = connections_.emplace(connections_.end(), std::move(socket), peer, accounts_);
  place->on_probation = excess.has_value();
  loop_.on_readable(place->source, place->socket, [this, place] { read(place); });
  hang_ups_.add(place->socket.get(), EPOLLRDHUP | EPOLLONESHOT);
  by_socket_[place->socket.get()] = place;
}

std::optional<proto::Failure> Server::check_quota(std::uint32_t uid) const {
  try {
    accounts_.require(uid, core::Resource::fds, 1);
    return std::nullopt;
  } catch (const proto::Refusal& refusal) {
    return to_failure(refusal.errc(), refusal.what());
  }
}

bool Server::make_room_on_probation(std::uint32_t uid) {
  const std::size_t seats = broker_.count_vacant_seats(uid);
  if (seats == 0) return false;
  std::vector<Place> earlier;
  for (auto place = connections_.begin(); place != connections_.end(); ++place) {
    if (place->on_probation && place->caller.peer.uid == uid) earlier.push_back(place);
  }
  // The oldest go, and with no error, so that one that was about to rejoin tries again.
  for (std::size_t i = 0; i + seats <= earlier.size(); ++i) drop(earlier[i], std::nullopt);
  return true;
}

void Server::take_seat(Connection& connection) {
  if (std::shared_ptr<core::Charge> seat = broker_.vacant_seat(connection.caller)) {
    connection.charge = std::move(seat);
    connection.on_probation = false;
  }
}

std::optional<proto::Failure> Server::admit(Connection& connection) {
  take_seat(connection);
  if (!connection.on_probation) return std::nullopt;
  connection.charge->set(0);
  std::optional<proto::Failure> excess = check_quota(connection.caller.peer.uid);
  connection.charge->set(1);
  connection.on_probation = excess.has_value();
  return excess;
}

void Server::turn_away(os::Fd socket, const os::Credentials& peer, const proto::Failure& failure) {
  log_refusal("refused a connection: " + failure.text, subject_of(peer));
  send_failure(socket, failure);
  strangers_.dispose(std::move(socket));
}

void Server::read(Place place) {
  os::Packet packet = os::receive_packet(place->socket, proto::max_packet_size);
  const bool has_fds = !packet.fds.empty() || packet.kind == os::Packet::Kind::fds_dropped;
  if (has_fds) strangers_.dispose(std::move(packet.fds));
  if (packet.kind == os::Packet::Kind::none_yet) return;
  if (packet.kind == os::Packet::Kind::closed) return drop(place, std::nullopt);
  proto::Envelope<proto::Request> request;
  try {
    if (has_fds) proto::refuse(Errc::protocol_error, "a request must carry no descriptor");
    if (packet.kind == os::Packet::Kind::too_long) {
      proto::refuse(Errc::protocol_error, "a request must not exceed ", proto::max_packet_size, " bytes");
    }
    // Descriptors in unread replies count against the daemon's own limit, so each connection gets one reply.
    if (os::has_unread_output(place->socket)) {
      proto::refuse(Errc::protocol_error, "a request came before the last reply was read");
    }
    request = proto::decode_request(packet.text);
  } catch (const proto::Refusal& refusal) {
    return drop(place, to_failure(refusal.errc(), refusal.what()));
  }
  if (!std::holds_alternative<proto::Hello>(request.body) &&
      !std::holds_alternative<proto::Rejoin>(request.body)) {
    if (const auto excess = admit(*place)) return drop(place, excess);
  }
  hear_hang_ups();
  serve(place, request);
}

void Server::hear_hang_ups() {
  for (int socket = 0; (socket = hang_ups_.next_ready()) >= 0;)
    broker_.hang_up(by_socket_.at(socket)->caller);
}

void Server::serve(Place place, const proto::Envelope<proto::Request>& request) {
  const std::optional<proto::Reply> reply = broker_.handle(place->caller, request);
  std::vector<os::Fd> fds = std::exchange(surroundings_.outbox, {});
  take_seat(*place);
  place->source.set_enabled(reply.has_value());
  if (!reply) return deferred_.push_back({place, request});

  proto::crash_point("request.handled");
  if (const auto* failure = std::get_if<proto::Failure>(&*reply)) {
    fds.clear();
    if (proto::errc_of(*failure) == Errc::limit_exceeded)
      log_refusal("refused a request: " + failure->text, subject_of(place->caller.peer));
  }
  std::string text = proto::encode(proto::Envelope<proto::Reply>{request.id, *reply});
  try {
    if (text.size() > proto::max_packet_size) {
      fds.push_back(os::create_memfd_of("shmbroker-reply", text));
      text = proto::encode(proto::Envelope<proto::Reply>{request.id, proto::Spilled{}});
    }
    errno = os::send_packet(place->socket, text, fds);
    if (errno != 0) os::throw_errno("send a reply");
  } catch (const std::system_error& error) {
    fds.clear();
    const bool peer_left =
        error.code() == std::errc::broken_pipe || error.code() == std::errc::connection_reset;
    drop(place, peer_left
                    ? std::nullopt
                    : std::optional(to_failure(Errc::system, proto::text("the daemon ", error.what()))));
  }
}

void Server::drop(Place place, const std::optional<proto::Failure>& failure) {
  place->source.reset();
  hang_ups_.remove(place->socket.get());
  by_socket_.erase(place->socket.get());
  const core::Caller caller = place->caller;
  // Replies on probation carry no descriptor.
  const bool unread = !place->on_probation && os::has_unread_output(place->socket);
  if (failure) {
    log_refusal(proto::text("dropped a connection of user ", caller.peer.uid, ", pid ", caller.peer.pid, ": ",
                            failure->text),
                subject_of(caller.peer));
    send_failure(place->socket, *failure);
  }
  ::shutdown(place->socket.get(), SHUT_RDWR);
  if (unread) {
    unread_.splice(unread_.end(), connections_, place);
    if (!next_chores_) next_chores_ = host_.now() + 100ms;
  } else {
    strangers_.dispose(std::move(place->socket));
    connections_.erase(place);
  }
  broker_.hang_up(caller);
}

void Server::on_timer() {
  broker_.registry().run_due();
  for (const Deferred& deferred : std::exchange(deferred_, {})) serve(deferred.place, deferred.request);
  if (!next_chores_ || host_.now() < *next_chores_) return;

  listener_source_.set_enabled(true);
  for (auto next = unread_.begin(); next != unread_.end();) {
    const auto place = next++;
    if (os::has_unread_output(place->socket)) continue;
    strangers_.dispose(std::move(place->socket));
    unread_.erase(place);
  }
  next_chores_ = unread_.empty() ? std::nullopt : std::optional(host_.now() + 1s);
}

void Server::log_refusal(const std::string& line, const core::Subject& subject) {
  const core::TimePoint now = host_.now();
  std::erase_if(next_refusal_lines_, [&](const auto& entry) { return entry.second <= now; });
  if (next_refusal_lines_.try_emplace(subject.uid, now + 1s).second)
    log(core::Severity::warning, line, subject);
}

}  // namespace shmbroker::io
