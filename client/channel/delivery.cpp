#include "client/channel/delivery.hpp"

#include "proto/latency.hpp"

namespace shmbroker::detail {

Delivery::Delivery(Endpoint& endpoint, Pacer& pacer)
    : endpoint_(endpoint), pacer_(pacer), claimant_{endpoint.client().id(), endpoint.opened().channel} {
  if (endpoint.opened().balances) claimant_.contender = endpoint.opened().endpoint;
  if (endpoint.opened().pattern == Pattern::request && !endpoint.opened().is_side_tap)
    responder_.emplace(endpoint);
}

void Delivery::note_change() {
  traits_ = endpoint_.slot().redeliver.load(proto::relaxed) == 0 || endpoint_.opened().lossy ? 0 : returnable;
  writable_ = traits_ == 0 && !endpoint_.client().is_read_only();
}

bool Delivery::deliver(InLink& link, proto::Parcel parcel, Message& message) {
  return (is_ordinary() && PlainRun(*this).deliver(link.reader, link.lookahead, parcel, message)) ||
         deliver_any(link, parcel, message);
}

[[gnu::flatten]] std::size_t Delivery::deliver_journal(InLink& link, std::span<Message> messages) {
  std::size_t count = 0;
  while (count < messages.size() && link.reader.has_next()) {
    if (is_ordinary()) {
      PlainRun run(*this);
      proto::JournalReader reader = link.reader;  // a copy can stay in registers
      while (run.deliver(reader, link.lookahead, reader.peek(), messages[count]) &&
             ++count < messages.size() && reader.has_next()) {
      }
      link.reader = reader;
      if (count == messages.size() || !reader.has_next()) break;
    }
    if (deliver_any(link, link.reader.peek(), messages[count])) ++count;
  }
  return count;
}

[[gnu::noinline]] bool Delivery::deliver_any(InLink& link, proto::Parcel parcel, Message& message) {
  Client& client = endpoint_.client();
  if (!is_ordinary()) pacer_.look_ahead(link.reader, link.lookahead, client.memories());
  const auto handle = proto::Handle::unpack(parcel.handle);
  const auto extras = proto::Extras::unpack(parcel.extras);
  // Before the claim, so that the message stays queued if its memory cannot be mapped.
  if (((extras.traits & proto::regional) != 0 || client.is_partly_mapped()) &&
      link.reader.journal().is_waiting(handle))
    map_regions_of(client, handle.ticket, extras);
  const std::uint64_t timing = link.reader.peek_timing();
  if (!claim(link, parcel)) return false;
  if (endpoint_.opened().lossy) {
    last_timing_ = timing;
  } else if (proto::Timing::is_in(timing)) {
    note_latency(timing);
  }
  MessageAccess::fill_from_ticket(message, endpoint_, handle, extras, writable_);
  MessageAccess::fields(message).traits |= traits_;
  endpoint_.count_message(extras.size);
  return true;
}

void Delivery::note_latency(std::uint64_t timing) const {
  const Client& client = endpoint_.client();
  if (const std::uint32_t gauge = endpoint_.slot().gauge.load(proto::relaxed); gauge != 0)
    proto::add_sample(client.control().gauge(gauge - 1), client.clock(), proto::Timing::unpack(timing),
                      nanoseconds_now());
}

std::optional<Clock::time_point> Delivery::last_sent() const {
  if (!proto::Timing::is_in(last_timing_)) return std::nullopt;
  return Clock::time_point(std::chrono::nanoseconds(proto::Timing::unpack(last_timing_).nanoseconds));
}

void Delivery::note_skipped(const InLink& link) {
  if (!endpoint_.opened().is_side_tap) return;
  proto::LinkSlot& slot = link.reader.journal().slot();
  const std::uint64_t skipped = slot.skipped.load(proto::relaxed);
  missed_ += skipped - slot.skipped_known.exchange(skipped, proto::relaxed);
}

/// True if this client now holds the ticket, and is to deliver it.
bool Delivery::claim(InLink& link, proto::Parcel parcel) {
  Client& client = endpoint_.client();
  if (endpoint_.opened().lossy) {
    const std::uint64_t before = link.reader.next();
    const bool claimed = link.reader.claim_lossy(parcel, client.id(), client.clock());
    if (!claimed) missed_ += link.reader.next() - before;
    return claimed;
  }
  const auto handle = proto::Handle::unpack(parcel.handle);
  const bool wanted =
      !responder_ || (link.reader.journal().is_waiting(handle) &&
                      responder_->accept(link.end.other(), client.control().ticket(handle.ticket)));
  claimant_.clock = client.clock();
  const bool claimed = link.reader.claim(parcel, claimant_);
  if (claimed && !wanted) {  // its requester has given up
    client.release(handle);
    endpoint_.count_discarded(1);
  }
  return claimed && wanted;
}

}  // namespace shmbroker::detail
