#include <endian.h>

#include <cstring>
#include <random>

#include "client/memory/local.hpp"
#include "client/network/network_ends.hpp"

namespace shmbroker::detail {
namespace {

using namespace std::chrono_literals;
using transports::Interest;

/// How long a sender that fails, is lossy or has yet to connect spends on its last words.
constexpr auto short_linger = 1s;

Message marked(Marker marker, std::span<const std::byte> rest) {
  Message message = Local::allocate(marker_magic.size() + 1 + rest.size());
  const std::span<std::byte> bytes = message.writable();
  std::memcpy(bytes.data(), marker_magic.data(), marker_magic.size());
  bytes[marker_magic.size()] = static_cast<std::byte>(marker);
  std::ranges::copy(rest, &bytes[marker_magic.size() + 1]);
  return message;
}

}  // namespace

Shortfall NetworkSender::shortfall() {
  if (plan_.pattern == Pattern::request || plan_.settings.lossy) return {};
  const transports::Losses losses = socket_->losses();
  if (losses.messages <= lost_before_) return {};
  const char* cause = plan_.pattern == Pattern::broadcast
                          ? "messages were sent while it had no subscriber, or one left before it had all; "
                            "wait for receivers first, or see why it left"
                          : "a connection ended before its peer had taken all; see why that peer left";
  return {Status::peer_lost, std::min(losses.messages - lost_before_, sent_),
          subject() + cause + (losses.detail.empty() ? "" : " (" + losses.detail + ")")};
}

Shortfall NetworkSender::finish(std::optional<Timeout> timeout) {
  if (plan_.pattern == Pattern::request) return {};
  const std::chrono::nanoseconds linger = timeout.value_or(plan_.linger).span();
  Deadline deadline(
      aborted_ || plan_.settings.lossy ? std::min<std::chrono::nanoseconds>(linger, short_linger) : linger);
  Shortfall outcome = hand_over_all(deadline);
  try {
    if (plan_.has_marker) mark_end(deadline);
  } catch (const Error&) {
    return outcome;  // its peers see it go without a marker
  }
  return outcome;
}

Shortfall NetworkSender::hand_over_all(Deadline& deadline) {
  Shortfall stuck;
  std::uint64_t unsent = 0;
  try {
    if (plan_.has_marker && !plan_.settings.address.binds && !aborted_) {
      Deadline brief(std::min(deadline.time(), Clock::now() + short_linger));
      static_cast<void>(wait(Interest::peers, brief, 10ms, [&] { return peers_.joined != 0; }));
    }
    // A message is in neither the library nor the kernel for a moment, so one look is not enough.
    do {
      stuck.status = flush(deadline);
      unsent = socket_->unsent();
    } while (stuck.status == Status::ok && unsent != 0 && peers_.connected() != 0);
    stuck.cause =
        subject() + (stuck.status == Status::ok ? "no peer is left to take the rest; see why it left"
                     : stuck.status == Status::timeout
                         ? "its peers had not taken all when the time was up; allow more time"
                         : "the session was interrupted before its peers had taken all");
  } catch (const Error& error) {
    stuck = {error.errc() == Errc::unreachable ? Status::timeout : Status::peer_lost, 0, error.what()};
    unsent = socket_->unsent();
  }
  if (plan_.settings.lossy) return {};

  Shortfall outcome = shortfall();
  if (unsent != 0 && sent_ != 0) {
    outcome.messages = std::min(outcome.messages + unsent, sent_);
    if (stuck.status != Status::ok || outcome.cause.empty()) outcome.cause = stuck.cause;
    outcome.status = stuck.status == Status::ok ? Status::peer_lost : stuck.status;
  }
  // Only ofi tells what a peer has read. Elsewhere, one that did not wait for the marker is suspect.
  if (outcome.status == Status::ok && plan_.has_marker && plan_.transport != Transport::ofi &&
      plan_.pattern == Pattern::queue && peers_.left != 0 && sent_ != 0) {
    return {Status::peer_lost, 0,
            subject() + "a peer left before the end of the stream, and may not have read all; see why"};
  }
  return outcome;
}

void NetworkSender::mark_end(Deadline& deadline) {
  // A queue cannot address a peer, but gives idle peers one message each.
  const bool takes_turns = plan_.pattern == Pattern::queue && receivers() > 1;
  const auto before = socket_->written_by_peer();
  std::random_device random;
  const MarkerNumbers numbers{std::uint64_t{random()} << 32U | random(), htole64(sent_)};
  std::size_t unmarked = plan_.pattern == Pattern::queue ? receivers() : 1;
  do {
    for (; unmarked > 0; --unmarked) {
      Message marker = marked(aborted_ ? Marker::aborted : Marker::closed, std::as_bytes(std::span(numbers)));
      if (socket_->try_send(marker)) continue;
      static_cast<void>(wait(Interest::sending, deadline, long_tick,
                             [&] { return peers_.connected() == 0 || socket_->try_send(marker); }));
    }
    static_cast<void>(flush(deadline));
    for (const auto& [peer, written] : socket_->written_by_peer())
      unmarked += before.contains(peer) && before.at(peer) == written ? 1U : 0U;
  } while (takes_turns && unmarked != 0 && peers_.connected() != 0 && !is_interrupted() &&
           !deadline.is_immediate() && Clock::now() < deadline.time());
}

Status NetworkSender::allocate(std::size_t size, std::size_t alignment, Timeout /*timeout*/,
                               Message& message) {
  if (is_interrupted()) return Status::interrupted;
  check_alignment(subject(), alignment);
  if (size > plan_.settings.max_size) {
    fail(Errc::too_large, subject(), "cannot allocate ", proto::format_exact_size(size),
         ": maxMessageSize is ", proto::format_exact_size(plan_.settings.max_size),
         "; raise it at both ends");
  }
  alignment = std::max<std::size_t>(alignment, 64);
  with_subject([&] {
    message = socket_->allocate(size, alignment);
    if (!message) message = Local::allocate(size, alignment);
  });
  return Status::ok;
}

Status NetworkSender::allocate_batch(std::size_t size, Timeout timeout, std::span<Message> messages) {
  for (Message& message : messages) message.reset();
  std::vector<Message> all(messages.size());
  for (Message& message : all) {
    if (const Status status = allocate(size, 1, timeout, message); status != Status::ok) return status;
  }
  std::ranges::move(all, messages.begin());
  return Status::ok;
}

Status NetworkSender::send(std::span<Message> messages, Timeout timeout) {
  if (plan_.pattern == Pattern::request) throw_needs_request(subject());
  for (const Message& message : messages) check_sendable(message);
  Deadline deadline(timeout);
  for (Message& message : messages) {
    const bool mistakable =
        plan_.has_marker && message.part_count() == 1 && message.size() > marker_magic.size() &&
        std::memcmp(message.bytes().data(), marker_magic.data(), marker_magic.size()) == 0;
    Message escaped = mistakable ? marked(Marker::escaped, message.bytes()) : Message();
    if (mistakable) session_->count_copy(message.size());
    if (const Status status = send_within(mistakable ? escaped : message, deadline); status != Status::ok)
      return status;
    message.reset();
  }
  return Status::ok;
}

Status NetworkSender::send_within(Message& message, Deadline& deadline) {
  if (is_interrupted()) return Status::interrupted;
  stir();
  const std::uint64_t size = message.total_size();
  const auto attempt = [&] { return with_subject([&] { return socket_->try_send(message); }); };
  const Status status = attempt() ? Status::ok : wait(Interest::sending, deadline, long_tick, attempt);
  is_held_back_ = status != Status::ok;
  if (plan_.pattern == Pattern::broadcast)
    full_until_ = is_held_back_ ? Clock::now() + short_tick : Clock::time_point{};
  sent_ += is_held_back_ ? 0 : 1;
  if (!is_held_back_) count_message(size);
  return status;
}

Result<Message> NetworkSender::request(Message& message, Timeout timeout) {
  if (plan_.pattern != Pattern::request) throw_no_replies(subject(), plan_.pattern);
  check_sendable(message);
  Deadline deadline(timeout);
  peers_ = socket_->peers();
  const std::uint64_t left = peers_.left;
  const auto is_deserted = [&] { return peers_.left != 0 && peers_.connected() == 0; };
  if (is_deserted()) return Status::peer_lost;
  if (is_interrupted()) return Status::interrupted;
  const std::uint64_t size = message.total_size();
  Message reply;
  const auto attempt = [&] { return with_subject([&] { return socket_->try_send(message); }); };
  // The last peer may leave while this waits to send.
  Status status =
      attempt() ? Status::ok
                : wait(Interest::sending, deadline, long_tick, [&] { return is_deserted() || attempt(); });
  is_held_back_ = status != Status::ok;
  if (status == Status::ok && message) return Status::peer_lost;
  // Nothing tells which peer has the request, so the loss of any ends it.
  if (status == Status::ok) {
    count_message(size);
    status = wait(Interest::receiving, deadline, long_tick, [&] {
      reply = with_subject([&] { return socket_->try_receive(); });
      return reply || peers_.left != left;
    });
  }
  if (reply) return reply;
  return status == Status::ok ? Status::peer_lost : status;
}

Status NetworkSender::wait_for_receivers(std::size_t count, Timeout timeout) {
  Deadline deadline(timeout);
  return wait(Interest::peers, deadline, 20ms, [&] { return peers_.connected() >= count; });
}

Status NetworkSender::drain(std::size_t at_most, Timeout timeout) {
  Deadline deadline(timeout);
  return wait(Interest::peers, deadline, 1ms, [&] {
    with_subject([&] { socket_->check_sending(); });
    return plan_.settings.lossy || socket_->unsent() <= at_most;
  });
}

std::size_t NetworkSender::lost_receivers() {
  // With no marker to wait for, a peer that has all so far may rightly leave.
  const bool is_owed =
      plan_.has_marker || is_held_back_ || socket_->unsent() != 0 || shortfall().messages != 0;
  peers_ = socket_->peers();
  if (!plan_.settings.lossy && is_owed) losses_ = peers_.left;
  return losses_;
}

bool NetworkSender::is_ready(Look look) {
  if (look != Look::quick) peers_ = socket_->peers();
  return socket_->can_send() && (!is_held_back_ || Clock::now() >= full_until_);
}

void NetworkSender::post_notice() {
  if (shares_socket() || full_until_ != Clock::time_point{}) alarm_.set(Clock::now() + short_tick);
}

void NetworkSender::withdraw_notice() noexcept { alarm_.set(Clock::time_point::max()); }

}  // namespace shmbroker::detail
