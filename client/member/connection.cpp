#include "client/member/connection.hpp"

#include <poll.h>

#include <algorithm>

#include "os/memfd.hpp"
#include "os/socket.hpp"
#include "proto/crash_point.hpp"
#include "proto/layout.hpp"
#include "proto/text.hpp"

namespace shmbroker::detail {
namespace {

using namespace std::chrono_literals;
using proto::quote;
using proto::refuse;

constexpr auto default_timeout = 5s;
constexpr auto check_interval = 200ms;

}  // namespace

Connection::Connection(const std::optional<std::string>& path, std::optional<Timeout> timeout)
    : path_(path.value_or(proto::default_socket_path())), timeout_(timeout.value_or(default_timeout)) {
  connect();
}

void Connection::bind(const proto::Rejoin& membership, std::function<void()> check,
                      std::function<void(proto::Withdrawal)> withdraw) {
  withdraw_ = std::move(withdraw);
  membership_ = membership;
  check_ = std::move(check);
}

std::optional<Response<proto::Reply>> Connection::try_call(const proto::Request& request,
                                                           Clock::time_point deadline) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return std::nullopt;
  if (socket_ && (os::poll_now(socket_.get(), 0) & POLLHUP) != 0) disconnect();
  if (!socket_ && try_connect(deadline) != 0) return std::nullopt;
  return round_trip({++last_id_, request}, deadline);
}

void Connection::refuse_reply(const proto::Reply& reply) {
  const auto* failure = std::get_if<proto::Failure>(&reply);
  if (failure == nullptr) refuse(Errc::protocol_error, "the daemon's reply does not fit the request");
  refuse(proto::errc_of(*failure), failure->text);
}

Response<proto::Reply> Connection::exchange(const proto::Request& request) {
  const proto::Envelope<proto::Request> envelope{++last_id_, request};
  const bool opens = std::holds_alternative<proto::Open>(request);
  try {
    for (;;) {
      if (!socket_) connect();
      auto response = round_trip(envelope, Clock::time_point::max());
      if (!response) continue;
      if (opens) first_withdrawn_.reset();  // the daemon deals with those before it answers an open
      return std::move(*response);
    }
  } catch (...) {
    if (opens && withdraw_) {
      const auto id = static_cast<std::uint32_t>(envelope.id);
      first_withdrawn_ = first_withdrawn_.value_or(id);
      withdraw_({*first_withdrawn_, id});
    }
    throw;
  }
}

void Connection::connect() {
  Deadline deadline(membership_ ? Timeout::never() : timeout_);
  // A daemon that is there gets time to answer, however short the wait for one to appear.
  const auto patience = deadline.is_immediate() ? Clock::duration(default_timeout) : Clock::duration(1s);
  for (Clock::duration pause = 1ms;; pause = std::min<Clock::duration>(pause * 2, 50ms)) {
    if (check_) check_();
    const int error = try_connect(std::max(deadline.time(), Clock::now() + patience));
    if (error == 0) return;
    if (error == ETIMEDOUT && Clock::now() >= deadline.time()) {
      refuse(Errc::no_daemon, "the daemon at ", quote(path_),
             " does not answer; see whether it is stopped or overloaded");
    }
    if (Clock::now() >= deadline.time()) {
      refuse(Errc::no_daemon, "no daemon answers at ", quote(path_), " (",
             std::generic_category().message(error),
             "); start shmbrokerd, set SHMBROKER_SOCKET to its socket, or run under `shmctl run --`");
    }
    // There is nothing to wait on: neither the socket nor its folder need exist yet.
    os::poll_until(-1, 0, std::min(deadline.time(), Clock::now() + pause));
  }
}

int Connection::try_connect(Clock::time_point deadline) {
  try {
    const auto no_forks = os::hold_off_forks();
    socket_.reset(os::connect_to(path_).release());
  } catch (const std::system_error& error) {
    const int code = error.code().value();
    if (code == ENOENT || code == ECONNREFUSED || code == EAGAIN) return code;
    if (code == EMFILE) throw;
    refuse(code == EACCES ? Errc::permission_denied : Errc::no_daemon, "cannot reach the daemon at ",
           quote(path_), " (", error.code().message(),
           "); check the path, and the permissions of its folders");
  }
  const auto succeeds = [&]<class Request>(const Request& request) {
    auto response = round_trip({++last_id_, request}, deadline);
    if (response) expect<typename Request::Reply>(std::move(*response));
    return response.has_value();
  };
  try {
    if (succeeds(proto::Hello{
            {proto::protocol_version}, {proto::layout_version}, std::string(proto::release_name)}) &&
        (!membership_ || succeeds(*membership_))) {
      return 0;
    }
  } catch (...) {
    disconnect();
    throw;
  }
  const int error = socket_ ? ETIMEDOUT : ECONNRESET;
  disconnect();
  return error;
}

std::optional<Response<proto::Reply>> Connection::round_trip(const proto::Envelope<proto::Request>& request,
                                                             Clock::time_point deadline) {
  // The daemon takes no request while the reply to an abandoned one is unread.
  if (reply_due_ && !await_reply(deadline)) return std::nullopt;
  const int error = os::send_packet(socket_, proto::encode(request));
  if (error == EBADF || error == ENOTSOCK) {
    static_cast<void>(socket_.release());  // the program closed it, so the number is no longer ours
    return std::nullopt;
  }
  if (error != 0 && error != EPIPE && error != ECONNRESET) {
    errno = error;
    os::throw_errno("send a request to the daemon");
  }
  proto::crash_point("request.sent");
  reply_due_ = true;  // also after EPIPE: the daemon may have said why it closed
  return await_reply(deadline);
}

std::optional<Response<proto::Reply>> Connection::await_reply(Clock::time_point deadline) {
  while (os::poll_until(socket_.get(), POLLIN, std::min(deadline, Clock::now() + check_interval)) == 0) {
    if (Clock::now() >= deadline) return std::nullopt;
    if (check_) check_();
  }
  reply_due_ = false;
  Response<proto::Reply> response{.no_forks = os::hold_off_forks()};
  os::Packet packet = os::receive_packet(socket_, proto::max_packet_size);
  if (packet.kind == os::Packet::Kind::fds_dropped) {
    errno = EMFILE;
    os::throw_errno("receive descriptors from the daemon");
  }
  if (packet.kind != os::Packet::Kind::whole) {
    socket_.reset();
    return std::nullopt;
  }
  proto::crash_point("request.answered");
  proto::Envelope<proto::Reply> reply = proto::decode_reply(packet.text);
  if (std::holds_alternative<proto::Spilled>(reply.body) && !packet.fds.empty()) {
    reply = proto::decode_reply(os::read_whole(packet.fds.back()));
    packet.fds.pop_back();
  }
  if (reply.id == 0) socket_.reset();  // the daemon's last words
  response.body = std::move(reply.body);
  response.fds = std::move(packet.fds);
  return response;
}

void Connection::disconnect() {
  const auto no_forks = os::hold_off_forks();
  socket_.reset();
  reply_due_ = false;
}

}  // namespace shmbroker::detail
