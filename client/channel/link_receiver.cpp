#include "client/channel/link_receiver.hpp"

#include "client/channel/retained.hpp"

namespace shmbroker::detail {

LinkReceiver::LinkReceiver(Client& client, const Opening& opening, Wait wait, Framing framing)
    : OnEndpoint(client, opening, wait),
      pacer_(wait != Wait::block && !opening.opened.lossy && opening.opened.pattern != Pattern::request),
      delivery_(endpoint_, pacer_),
      marks_(endpoint_),
      links_(endpoint_, delivery_, framing, marks_.era()),
      retained_(fetch_retained(endpoint_)) {
  if (links_.awaits_frames()) pacer_.never_linger();
}

[[gnu::noinline]] Status LinkReceiver::receive(std::span<Message> messages, Timeout timeout,
                                               std::size_t& count) {
  begin_call();
  if (endpoint_.client().is_interrupted()) [[unlikely]]
    return Status::interrupted;
  if (Responder* responder = delivery_.responder()) [[unlikely]] {
    responder->abandon();  // the request before this one, if it got no reply
    messages = messages.first(1);
  }
  pacer_.begin_call(timeout);
  Status status = Status::ok;
  try {
    count = retained_.empty() ? pacer_.look_first([&] { return links_.collect(messages, Look::quick); })
                              : take_retained(messages);
    if (count == 0) status = wait(messages, timeout, count);
  } catch (...) {
    status = salvage(messages, count);
  }
  // More may be there, and the user's poll must see that until a call times out.
  if (descriptor_ == Descriptor::unknown && status != Status::timeout) [[unlikely]] {
    endpoint_.slot().link_sleeper.store(0, proto::relaxed);
    make_readable();
  }
  return status;
}

/// The same for the usual case, one plain message in a journal, with the rest left out.
[[gnu::flatten, gnu::noinline]] Status LinkReceiver::receive_plain(Message& message, Timeout timeout) {
  run_end_ = 0;
  if (links_.has_shortcut() && descriptor_ == Descriptor::unused && retained_.empty() &&
      !endpoint_.client().is_interrupted()) [[likely]] {
    InLink& link = links_.current();
    pacer_.begin_call(timeout);
    if (pacer_.finds_entry(link.reader, timeout, [&] { return links_.size() == 1 && endpoint_.spins(); }) &&
        Delivery::PlainRun(delivery_).deliver(link.reader, link.lookahead, link.reader.peek(), message))
        [[likely]] {
      const std::uint64_t more = links_.finish_shortcut(link);
      run_link_ = &link;
      run_end_ = link.reader.next() + more;
      return Status::ok;
    }
  }
  std::size_t count = 0;
  return receive({&message, 1}, timeout, count);
}

/// And for those that it has found to follow, with the look at the journal left out too.
[[gnu::flatten]] Status LinkReceiver::receive_one(Message& message, Timeout timeout) {
  if (run_end_ == 0 || endpoint_.has_changed() || endpoint_.client().is_interrupted()) [[unlikely]]
    return receive_plain(message, timeout);
  InLink& link = *run_link_;
  if (link.reader.next() >= run_end_) [[unlikely]]
    return receive_plain(message, timeout);
  link.lookahead.advance_within(link.reader.journal(), link.reader.next(), endpoint_.client().memories());
  if (!Delivery::PlainRun(delivery_).deliver(link.reader, link.reader.peek(), message)) [[unlikely]]
    return receive_plain(message, timeout);
  links_.acknowledge(link);
  return Status::ok;
}

void LinkReceiver::begin_call() {
  run_end_ = 0;
  if (marks_.move_on()) links_.set_era(marks_.era());
}

std::size_t LinkReceiver::take_retained(std::span<Message> messages) {
  std::size_t count = 0;
  for (; count < messages.size() && !retained_.empty(); retained_.pop_back())
    messages[count++] = std::move(retained_.back());
  return count;
}

/// Until there is a message or a mark, or the stream has ended.
Status LinkReceiver::wait(std::span<Message> messages, Timeout timeout, std::size_t& count) {
  Deadline deadline(timeout);
  note_possible_sleep();
  if (!deadline.is_immediate() && !links_.awaits_frames()) {
    count = pacer_.look_after_pause([&] { return links_.collect(messages, Look::quick); },
                                    [&] { return links_.current().reader.has_next(); });
    if (count != 0) return Status::ok;
  }
  pacer_.end_stream();

  std::optional<Status> end;
  const auto attempt = [&](Look look) {
    return (count = links_.collect(messages, look)) != 0 || (end = report_boundary());
  };
  const unsigned pauses = links_.awaits_frames() ? 16 : 1;  // each look at an empty socket is a system call
  const Status status = endpoint_.wait(proto::Activity::message, deadline, pauses, attempt);
  if (status == Status::timeout && descriptor_ != Descriptor::unused) {
    // The user goes on to sleep in its own poll, so senders must know to ring.
    endpoint_.post_notice(endpoint_.slot().link_sleeper, proto::Bell::fifo);
    if (!attempt(Look::before_sleep)) return Status::timeout;
  } else if (status != Status::ok) {
    return status;
  }
  return end.value_or(Status::ok);
}

/// While an exception is handled: a region could not be mapped, say. What came before it is the caller's.
Status LinkReceiver::salvage(std::span<Message> messages, std::size_t& count) {
  links_.acknowledge_all();
  count = static_cast<std::size_t>(
      std::ranges::count_if(messages, [](const Message& message) { return static_cast<bool>(message); }));
  if (!std::current_exception()) throw;  // a cancellation, which must go on
  if (count != 0) return Status::ok;
  if (endpoint_.client().is_interrupted()) return Status::interrupted;
  throw;
}

std::optional<proto::Stream> LinkReceiver::unreported_end() const {
  const proto::EndpointSlot& slot = endpoint_.slot();
  const auto stream = proto::Stream::unpack(slot.stream.load(proto::acquire));
  if (!stream.drained || !marks_.is_past_all()) [[likely]]
    return std::nullopt;
  const std::uint32_t senders = slot.senders.load(proto::relaxed);
  const auto reported = proto::Stream::unpack(slot.reported.load(proto::relaxed));
  if (senders == 0 || stream.ended - reported.ended < senders) return std::nullopt;
  return stream;
}

std::optional<Status> LinkReceiver::report_end() {
  const auto stream = unreported_end();
  if (!stream) [[likely]]
    return std::nullopt;
  endpoint_.client().check_fate();
  const auto reported =
      proto::Stream::unpack(endpoint_.slot().reported.exchange(stream->pack(), proto::relaxed));
  return stream->lost == reported.lost ? Status::end_of_stream : Status::peer_lost;
}

std::optional<Status> LinkReceiver::report_boundary() {
  if (marks_.report()) return Status::mark;
  if (is_blind()) [[unlikely]] {
    fail(Errc::version_mismatch, subject(),
         "a sender has the library of 1.0.0, which shows this tap nothing; upgrade that sender's library");
  }
  return report_end();
}

bool LinkReceiver::is_blind() const {
  return endpoint_.opened().is_side_tap && endpoint_.slot().old_senders.load(proto::relaxed) != 0;
}

bool LinkReceiver::reply(Message& message) {
  if (delivery_.responder() == nullptr)
    fail(Errc::invalid_argument, subject(), "a tap only looks, and cannot reply");
  return delivery_.responder()->reply(message);
}

std::size_t LinkReceiver::senders() {
  endpoint_.client().require_runs(subject(), "a count of senders");
  return endpoint_.slot().open_senders.load();
}

bool LinkReceiver::is_ready(Look look) {
  begin_call();
  if (look != Look::quick) note_possible_sleep();
  return !retained_.empty() || links_.has_entry(look) || marks_.is_due() || is_blind() || unreported_end();
}

int LinkReceiver::fd() {
  run_end_ = 0;
  const WakeSet& wake_set = endpoint_.wake_set();
  endpoint_.set_polled();
  pacer_.never_linger();
  if (descriptor_ == Descriptor::unused) make_readable();
  return wake_set.fd();
}

void LinkReceiver::make_readable() {
  endpoint_.wake_set().ring();
  descriptor_ = Descriptor::readable;
}

void LinkReceiver::note_possible_sleep() {
  if (descriptor_ == Descriptor::readable) descriptor_ = Descriptor::unknown;
}

}  // namespace shmbroker::detail
