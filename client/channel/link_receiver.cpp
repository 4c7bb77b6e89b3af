#include "client/channel/link_receiver.hpp"

#include <map>

#include "client/channel/plain_claim.hpp"

namespace shmbroker::detail {
namespace {

using proto::relaxed;

constexpr std::size_t longest_run = 32;
/// With more links than these, a look at each costs as much as many messages, so a run lasts a while.
constexpr std::size_t few_links = 8;
constexpr std::chrono::microseconds run_time{20};
constexpr unsigned pauses_after_stream = 64;
/// About a microsecond: a round trip to another die.
constexpr unsigned eager_looks = 2048;
/// A receiver that takes each message as it comes may be what keeps its sender slow. Now and then it pauses
/// to see.
constexpr unsigned looks_per_trial = 2048;

}  // namespace

LinkReceiver::LinkReceiver(Client& client, const Opening& opening, Wait wait)
    : OnEndpoint(client, opening, wait),
      is_special_(opening.opened.lossy || opening.opened.pattern == Pattern::request),
      lingers_(!is_special_ && wait != Wait::block && opening.opened.link == Link::ring) {
  // Frames for a frozen lossy receiver would pile up in the sender, so it always reads the journal.
  if (opening.opened.link == Link::zeromq && !opening.opened.lossy) inlet_.emplace(endpoint_);
  if (opening.opened.pattern == Pattern::request) responder_.emplace(endpoint_);
}

[[gnu::flatten]] Status LinkReceiver::receive_one(Message& message, Timeout timeout) {
  if (is_direct_ && run_ < longest_run && !endpoint_.has_changed() && !endpoint_.client().is_interrupted())
      [[likely]] {
    InLink& link = links_[current_];
    linger_.allow(lingers_ && timeout.span() >= Linger::longest);
    const bool at_once = link.reader.has_next();
    bool is_there = at_once;
    if (!at_once && ++empty_looks_ % looks_per_trial == 0) in_stream_ = true;
    // A pause, and the ways of a full wait, would add a fifth to the latency of a quick answer.
    if (!at_once && !in_stream_ && links_.size() == 1 && endpoint_.spins() && timeout.span() >= run_time) {
      for (unsigned look = 0; look < eager_looks && !is_there; ++look) is_there = link.reader.has_next();
    }
    if (is_there) [[likely]] {
      in_stream_ = at_once;
      if (PlainClaim(endpoint_, linger_, writable_, at_once)
              .take(link.reader, link.lookahead, link.reader.peek(), message)) [[likely]] {
        run_ += links_.size() == 1 ? 0 : 1;
        acknowledge(link);
        return Status::ok;
      }
    }
  }
  std::size_t count = 0;
  return receive({&message, 1}, timeout, count);
}

[[gnu::noinline]] Status LinkReceiver::receive(std::span<Message> messages, Timeout timeout,
                                               std::size_t& count) {
  if (endpoint_.client().is_interrupted()) [[unlikely]]
    return Status::interrupted;
  if (responder_) [[unlikely]] {
    responder_->abandon();
    messages = messages.first(1);
  }
  linger_.allow(lingers_ && timeout.span() >= Linger::longest);
  Status status = Status::ok;
  try {
    const bool was_in_stream = std::exchange(in_stream_, true);
    count = collect(messages, Look::quick);
    if (count == 0) {
      in_stream_ = was_in_stream;
      status = wait(messages, timeout, count);
    }
  } catch (...) {
    status = salvage(messages, count);
  }
  if (watched_ && status != Status::timeout && !fd_readable_) [[unlikely]] {
    endpoint_.slot().link_sleeper.store(0, relaxed);
    endpoint_.wake_set().ring();
    fd_readable_ = true;
  }
  return status;
}

/// While an exception is handled: a region could not be mapped, say. What came before it is the caller's.
Status LinkReceiver::salvage(std::span<Message> messages, std::size_t& count) {
  for (InLink& link : links_) acknowledge(link);
  count = static_cast<std::size_t>(
      std::ranges::count_if(messages, [](const Message& message) { return static_cast<bool>(message); }));
  if (count != 0) return Status::ok;
  if (endpoint_.client().is_interrupted()) return Status::interrupted;
  throw;
}

bool LinkReceiver::is_ready(Look look) {
  if (endpoint_.has_changed() || link_finished_) refresh();
  const auto has_message = [&] {
    return std::ranges::any_of(links_, [](const InLink& link) { return link.reader.has_next(); });
  };
  if (inlet_) inlet_->connect_links(look);
  if (look != Look::quick) fd_readable_ = false;
  // A frame follows its entry, so with no entry it is stale. The socket must be empty before a sleep.
  for (; look != Look::quick && inlet_ && inlet_->fill(); inlet_->pop()) {
    if (has_message()) return true;
  }
  return has_message() || unreported_end();
}

int LinkReceiver::fd() {
  WakeSet& wake_set = endpoint_.wake_set();
  endpoint_.set_polled();
  is_direct_ = lingers_ = false;
  if (!std::exchange(watched_, true)) {
    wake_set.ring();
    fd_readable_ = true;
  }
  return wake_set.fd();
}

Status LinkReceiver::wait(std::span<Message> messages, Timeout timeout, std::size_t& count) {
  std::optional<Status> end;
  const auto attempt = [&](Look look) {
    return (count = collect(messages, look)) != 0 || (end = report_end());
  };
  Deadline deadline(timeout);
  fd_readable_ = false;
  // Right behind a fast sender, each look takes the line that it writes next, and both run at half speed.
  // So after a stream, let it get ahead. A lone message starts no stream, and its latency is untouched.
  if (in_stream_ && !deadline.is_immediate() && !inlet_) {
    for (unsigned pause = 0; pause < pauses_after_stream; ++pause) relax_cpu();
    count = collect(messages, Look::quick);
    in_stream_ = count > 1 || (count == 1 && links_[current_].reader.has_next());
    if (count != 0) return Status::ok;
  }
  in_stream_ = false;
  // Each look at an empty ZeroMQ socket is a system call.
  const Status status = endpoint_.wait(proto::Activity::message, deadline, inlet_ ? 16 : 1, attempt);
  if (status == Status::timeout && watched_) {
    endpoint_.post_notice(endpoint_.slot().link_sleeper, proto::Bell::fifo);
    if (!attempt(Look::before_sleep)) return Status::timeout;
  } else if (status != Status::ok) {
    return status;
  }
  return end.value_or(Status::ok);
}

std::size_t LinkReceiver::collect(std::span<Message> messages, Look look) {
  if (endpoint_.has_changed() || link_finished_) [[unlikely]]
    refresh();
  if (!inlet_) return collect_from_journals(messages, true);

  inlet_->connect_links(look);
  const bool all = look == Look::thorough;
  if (unannounced_ == 0 && !all) [[likely]]
    return collect_from_frames(*inlet_, messages);
  // The two take turns, so that neither can starve the other. Idle journals get fewer, the more they are.
  std::size_t count = 0;
  if (frames_first_ == 0) {
    count = collect_from_journals(messages, false);
    frames_first_ = count != 0 ? 1 : links_.size();
  } else {
    --frames_first_;
  }
  if (count == 0) count = collect_from_frames(*inlet_, messages);
  return count != 0 ? count : collect_from_journals(messages, all);
}

std::size_t LinkReceiver::collect_from_journals(std::span<Message> messages, bool all) {
  std::size_t count = 0;
  for (std::size_t idle = 0; idle <= links_.size() && count < messages.size() && !links_.empty();) {
    InLink& link = links_[current_];
    if (run_ >= longest_run && prolong_run()) run_ = 0;
    if (run_ < longest_run && (all || !link.announced) && link.reader.has_next()) {
      const std::size_t got = link.has_siblings
                                  ? read_journal(eldest_sibling(link), messages.subspan(count, 1))
                                  : read_journal(link, messages.subspan(count));
      count += got;
      run_ += std::max<std::size_t>(got, 1);
      idle = 0;
    } else {
      idle += run_ < longest_run ? 1 : 0;
      if (idle == links_.size()) break;
      run_ = 0;
      if (++current_ == links_.size()) current_ = 0;
    }
  }
  return count;
}

bool LinkReceiver::prolong_run() {
  if (links_.size() <= few_links) return false;
  const Clock::time_point now = Clock::now();
  if (now < run_limit_) return true;
  run_limit_ = now + run_time;
  return false;
}

[[gnu::flatten]] std::size_t LinkReceiver::read_journal(InLink& link, std::span<Message> messages) {
  std::size_t count = 0;
  if (!is_special_) {
    PlainClaim plain(endpoint_, linger_, writable_, in_stream_);
    proto::JournalReader reader = link.reader;  // a copy can stay in registers
    while (plain.take(reader, link.lookahead, reader.peek(), messages[count]) && ++count < messages.size() &&
           reader.has_next()) {
    }
    link.reader = reader;
  }
  while (count < messages.size() && link.reader.has_next()) {
    if (claim(link, link.reader.peek(), messages[count])) ++count;
  }
  acknowledge(link);
  return count;
}

std::size_t LinkReceiver::collect_from_frames(Inlet& inlet, std::span<Message> messages) {
  std::size_t count = 0;
  std::size_t framed = 0;
  while (count < messages.size() && inlet.fill()) {
    const proto::FrameHeader& header = inlet.header();
    const auto link =
        std::ranges::lower_bound(links_, header.link, {}, [](const InLink& l) { return l.end.link(); });
    if (link == links_.end() || link->end.serial() != header.link_serial || link->has_siblings ||
        link->closing) {
      inlet.pop();  // the link is gone, or is read from its journal
      continue;
    }
    if (!std::exchange(link->announced, true)) --unannounced_;
    const std::uint64_t before = link->reader.next();
    while (count < messages.size() && !inlet.is_frame_done()) {
      if (header.sequence > link->reader.next() && link->reader.has_next()) {
        // Sent before the connection was up, or to an earlier receiver.
        if (claim(*link, link->reader.peek(), messages[count])) ++count;
        continue;
      }
      if (header.sequence == link->reader.next() && claim(*link, inlet.parcel(), messages[count])) {
        ++count;
        ++framed;
      }
      inlet.pop();
    }
    if (link->reader.next() != before) acknowledge(*link);
  }
  if (framed != 0) endpoint_.client().counter(Counter::zeromq_handles).fetch_add(framed, relaxed);
  return count;
}

/// Of one sender's links, the one whose next message was sent first. That restores the order of a stream that
/// was spread over receivers which have left. The sender publishes in order, so once an entry shows, every
/// earlier one does.
LinkReceiver::InLink& LinkReceiver::eldest_sibling(InLink& link) {
  const auto order_of = [](const InLink& l) {
    return l.reader.journal()
        .control()
        .ticket(proto::Handle::unpack(l.reader.peek().handle).ticket)
        .order.load(relaxed);
  };
  InLink* eldest = &link;
  for (InLink& other : links_) {
    if (other.sender == link.sender && other.reader.has_next() &&
        static_cast<std::int32_t>(order_of(other) - order_of(*eldest)) < 0) {
      eldest = &other;
    }
  }
  return *eldest;
}

bool LinkReceiver::claim(InLink& link, proto::Parcel parcel, Message& message) {
  return (!is_special_ && PlainClaim(endpoint_, linger_, writable_, in_stream_)
                              .take(link.reader, link.lookahead, parcel, message)) ||
         claim_any(link, parcel, message);
}

[[gnu::noinline]] bool LinkReceiver::claim_any(InLink& link, proto::Parcel parcel, Message& message) {
  Client& client = endpoint_.client();
  const proto::Journal& journal = link.reader.journal();
  if (is_special_)
    link.lookahead.advance(journal, link.reader.next(), client.memories(), in_stream_, linger_);
  const auto handle = proto::Handle::unpack(parcel.handle);
  const auto extras = proto::Extras::unpack(parcel.extras);
  if ((extras.traits & proto::regional) != 0 && journal.is_waiting(handle))
    map_regions_of(client, handle.ticket, extras);
  if (is_special_ ? !claim_specially(link, parcel)
                  : !link.reader.claim(parcel, client.id(), endpoint_.opened().channel, client.clock()))
    return false;
  MessageAccess::fill_from_ticket(message, endpoint_, handle, extras, writable_);
  endpoint_.count_message(extras.size);
  return true;
}

bool LinkReceiver::claim_specially(InLink& link, proto::Parcel parcel) {
  Client& client = endpoint_.client();
  if (!responder_) {
    const std::uint64_t before = link.reader.next();
    const bool claimed = link.reader.claim_lossy(parcel, client.id(), client.clock());
    if (!claimed) missed_ += link.reader.next() - before;
    return claimed;
  }
  const auto handle = proto::Handle::unpack(parcel.handle);
  const bool wanted = link.reader.journal().is_waiting(handle) &&
                      responder_->accept(link.end.other(), client.control().ticket(handle.ticket));
  const bool claimed = link.reader.claim(parcel, client.id(), endpoint_.opened().channel, client.clock());
  if (claimed && !wanted) client.release(handle);
  return claimed && wanted;
}

void LinkReceiver::acknowledge(InLink& link) {
  link.reader.acknowledge();
  proto::fence();  // pairs with the sender's after it posts a notice, and the daemon's after it closes the
                   // link
  link.end.wake_other(endpoint_.client());
  if (link.end.is_closing() && !link.reader.has_next()) [[unlikely]] {
    link_finished_ = true;
    is_direct_ = false;
    endpoint_.client().ring_doorbell();  // other receivers may be waiting for the end of the stream
  }
}

std::optional<proto::Stream> LinkReceiver::unreported_end() const {
  const proto::EndpointSlot& slot = endpoint_.slot();
  const auto stream = proto::Stream::unpack(slot.stream.load(proto::acquire));
  if (!stream.drained) [[likely]]
    return std::nullopt;
  const std::uint32_t senders = slot.senders.load(relaxed);
  if (senders == 0 || stream.ended - proto::Stream::unpack(slot.reported.load(relaxed)).ended < senders)
    return std::nullopt;
  return stream;
}

std::optional<Status> LinkReceiver::report_end() {
  const auto stream = unreported_end();
  if (!stream) [[likely]]
    return std::nullopt;
  endpoint_.client().check_fate();
  const auto reported = proto::Stream::unpack(endpoint_.slot().reported.exchange(stream->pack(), relaxed));
  return stream->lost == reported.lost ? Status::end_of_stream : Status::peer_lost;
}

void LinkReceiver::refresh() {
  is_direct_ = false;
  endpoint_.note_change();
  link_finished_ = false;
  writable_ = endpoint_.slot().redeliver.load(relaxed) == 0 && !endpoint_.client().is_read_only();
  attach_offered(endpoint_, &proto::LinkEnds::receiver, [&](HeldEnd end, const proto::Journal& journal) {
    if (inlet_ && !end.is_closing()) inlet_->add(end.link());
    links_.push_back({std::move(end), proto::JournalReader(journal, endpoint_.opened().lossy),
                      journal.slot().sender_serial.load(relaxed)});
  });
  const auto released = std::erase_if(links_, [&](InLink& link) {
    link.closing = link.end.is_closing();
    if (link.closing && inlet_) inlet_->remove(link.end.link());
    if (!link.closing || link.reader.has_next()) return false;
    link.end.let_go();
    return true;
  });
  if (released != 0) endpoint_.client().ring_doorbell();

  std::ranges::sort(links_, {}, [](const InLink& link) { return link.end.link(); });
  std::map<std::uint32_t, int> links_of_sender;
  for (const InLink& link : links_) ++links_of_sender[link.sender];
  unannounced_ = 0;
  for (InLink& link : links_) {
    link.has_siblings = link.sender != 0 && links_of_sender[link.sender] > 1;
    link.announced = link.announced && !link.has_siblings && !link.closing;
    unannounced_ += link.announced ? 0 : 1;
  }
  if (current_ >= links_.size()) current_ = 0;
  is_direct_ = !links_.empty() && !inlet_ && !is_special_ && !watched_ &&
               std::ranges::none_of(links_, &InLink::has_siblings);
}

}  // namespace shmbroker::detail
