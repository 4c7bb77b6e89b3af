#include <endian.h>

#include <cstring>

#include "client/memory/local.hpp"
#include "client/network/network_ends.hpp"

namespace shmbroker::detail {
namespace {

using namespace std::chrono_literals;
using transports::Interest;

/// A library may announce that a peer has left just before it hands over that peer's last messages.
constexpr auto last_words_time = 50ms;
constexpr Clock::time_point never = Clock::time_point::max();

Message copy_of(std::span<const std::byte> bytes, std::size_t alignment, Membership& session) {
  Message copy = Local::allocate(bytes.size(), std::max<std::size_t>(alignment, 64));
  std::ranges::copy(bytes, copy.writable().begin());
  session.count_copy(bytes.size());
  return copy;
}

}  // namespace

NetworkReceiver::~NetworkReceiver() {
  if (plan_.pattern != Pattern::request || aborted_) return;
  try {
    Deadline deadline(plan_.linger);
    static_cast<void>(flush(deadline));
  } catch (const std::exception&) {
    return;  // its requesters see it go
  }
}

Status NetworkReceiver::receive(std::span<Message> messages, Timeout timeout, std::size_t& count) {
  if (is_interrupted()) return Status::interrupted;
  stir();
  owes_reply_ = false;
  Status status = Status::ok;
  if (!fetch()) {
    Deadline deadline(timeout);
    status = wait(Interest::receiving, deadline, long_tick, [&] { return fetch() || is_at_end(); });
  }
  if (watched_ && status == Status::ok) alarm_.set({});  // more may be there, with no event to say so
  if (status != Status::ok) return status;
  if (!next_) return report_end();
  count = 0;
  owes_reply_ = plan_.pattern == Pattern::request;
  messages[count++] = std::move(next_);
  try {
    while (count < messages.size() && !owes_reply_ && fetch()) messages[count++] = std::move(next_);
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
  return Status::ok;
}

bool NetworkReceiver::fetch() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  while (!next_) {
    next_ = with_subject([&] { return socket_->try_receive(); });
    if (!next_) return false;
    unmark(next_);
    if (!next_) continue;
    ++received_;
    count_message(next_.total_size());
    if (next_.part_count() == 1 && reinterpret_cast<std::uintptr_t>(next_.bytes().data()) % alignment_ != 0)
      next_ = copy_of(next_.bytes(), alignment_, *session_);
  }
  return true;
}

void NetworkReceiver::unmark(Message& message) {
  const std::span<const std::byte> bytes = message.bytes();
  if (message.part_count() != 1 || bytes.size() <= marker_magic.size() ||
      std::memcmp(bytes.data(), marker_magic.data(), marker_magic.size()) != 0)
    return;
  const auto marker = static_cast<Marker>(bytes[marker_magic.size()]);
  const std::span<const std::byte> rest = bytes.subspan(marker_magic.size() + 1);
  if (!plan_.has_marker) {
    if (marker == Marker::escaped || rest.size() != sizeof(MarkerNumbers)) return;
    message.reset();
    fail(Errc::conflict, subject(), "a peer has marked the end of its stream; set endMarker=true here too");
  }
  if (marker == Marker::escaped) {
    message = copy_of(rest, alignment_, *session_);
    return;
  }
  MarkerNumbers numbers{};
  std::memcpy(numbers.data(), rest.data(), std::min(rest.size(), sizeof numbers));
  if (!reported_.contains(numbers[0]) && ended_.insert(numbers[0]).second) {
    announced_ += le64toh(numbers[1]);
    any_aborted_ = any_aborted_ || marker != Marker::closed;
  }
  message.reset();
}

bool NetworkReceiver::is_at_end() {
  const std::uint64_t senders = peers_.joined - std::min(accounted_, peers_.joined);
  const bool all_ended = ended_.size() >= std::max(senders, plan_.senders);
  const bool all_gone = plan_.has_marker && senders >= plan_.senders && peers_.connected() == 0;
  lost_at_ = all_gone && !all_ended ? std::min(lost_at_, Clock::now() + last_words_time) : never;
  const Clock::time_point next_look = std::min(lost_at_, shares_socket() ? Clock::now() + short_tick : never);
  const bool was_set = std::exchange(is_alarm_set_, next_look != never);
  if (watched_ || was_set || is_alarm_set_) alarm_.set(next_look);
  return all_ended || (all_gone && Clock::now() >= lost_at_);
}

Status NetworkReceiver::report_end() {
  const bool whole = !any_aborted_ && lost_at_ == never;
  accounted_ = std::max(accounted_ + ended_.size(), peers_.joined);
  if (plan_.settings.lossy) missed_ += announced_ - std::min(received_, announced_);
  received_ = announced_ = 0;
  reported_ = std::exchange(ended_, {});
  any_aborted_ = false;
  return whole ? Status::end_of_stream : Status::peer_lost;
}

int NetworkReceiver::fd() {
  if (!std::exchange(watched_, true)) alarm_.set({});
  return wake_fd();
}

std::size_t NetworkReceiver::senders() {
  // This look may use up the event of a peer that has left.
  stir();
  if (watched_) alarm_.set({});
  return socket_->peers().connected();
}

bool NetworkReceiver::reply(Message& message) {
  if (!owes_reply_) throw_no_request(subject());
  check_sendable(message);
  owes_reply_ = false;
  const bool sent = with_subject([&] { return socket_->try_send(message); });
  message.reset();
  return sent;
}

bool NetworkReceiver::is_ready(Look /*look*/) {
  if (owes_reply_) return true;  // a look at the next request would give this one up
  if (fetch()) return true;
  peers_ = socket_->peers();
  return fetch() || is_at_end();
}

}  // namespace shmbroker::detail
