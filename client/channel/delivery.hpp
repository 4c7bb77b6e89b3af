// What a receiver delivers. Given the next entry of a link, this claims its ticket and makes a Message of it,
// or finds that there is nothing to deliver: the entry is stale, was evicted, or is a request that is over.
#pragma once

#include <optional>

#include "client/channel/responder.hpp"
#include "client/links/pacer.hpp"
#include "client/links/stopwatch.hpp"
#include "client/memory/message_access.hpp"

namespace shmbroker::detail {

class Delivery {
 public:
  class PlainRun;

  Delivery(Endpoint& endpoint, Pacer& pacer);

  /// Whether the receiver is lossless and serves no requests. Only such a one may use a PlainRun.
  [[nodiscard]] bool is_ordinary() const { return !endpoint_.opened().lossy && !responder_; }
  /// Null unless the pattern is request.
  [[nodiscard]] Responder* responder() { return responder_ ? &*responder_ : nullptr; }
  [[nodiscard]] std::uint64_t missed() const {
    const bool has_more = endpoint_.client().daemon_can(proto::Capability::misses);
    return missed_ + (has_more ? endpoint_.slot().missed.load(proto::relaxed) : 0);
  }

  /// Counts what the sender had no room for on the link of a side tap.
  void note_skipped(const InLink& link);
  [[nodiscard]] std::optional<Clock::time_point> last_sent() const;

  /// After the daemon has changed the endpoint's slot.
  void note_change();

  /// Consumes the link's next entry, which holds `parcel`. False if that gives no message.
  bool deliver(InLink& link, proto::Parcel parcel, Message& message);
  /// Consumes entries of the link's journal until `messages` is full or none is left. Gives the count.
  std::size_t deliver_journal(InLink& link, std::span<Message> messages);

 private:
  bool deliver_any(InLink& link, proto::Parcel parcel, Message& message);
  bool claim(InLink& link, proto::Parcel parcel);
  void note_latency(std::uint64_t timing) const;

  Endpoint& endpoint_;
  Pacer& pacer_;
  proto::Claimant claimant_;
  std::optional<Responder> responder_;
  std::uint64_t missed_ = 0;
  std::uint64_t last_timing_ = 0;  // of a lossy receiver
  std::uint8_t traits_ = 0;        // that each message gets here
  bool writable_ = true;           // false if the channel may redeliver, or the client is read-only
};

/// Delivers plain messages: those that are one buffer in a segment, and are not timed. Nearly every message
/// is one, so all that a run of them has in common is read once.
class Delivery::PlainRun {
 public:
  explicit PlainRun(Delivery& delivery) : delivery_(delivery), client_(delivery.endpoint_.client()) {
    delivery.claimant_.clock = client_.clock();
  }
  PlainRun(const PlainRun&) = delete;
  PlainRun& operator=(const PlainRun&) = delete;
  /// Until then, its messages must stay as they are.
  ~PlainRun() {
    if (count_ == 0) return;
    delivery_.endpoint_.take_references(count_);
    delivery_.endpoint_.count_messages(count_, bytes_);
  }

  /// For the reader's next entry. False, with nothing changed, if that is not a plain message which waits.
  bool deliver(proto::JournalReader& reader, Lookahead& lookahead, proto::Parcel parcel, Message& message) {
    delivery_.pacer_.look_ahead(reader, lookahead, client_.memories());
    return deliver(reader, parcel, message);
  }
  /// The same after the caller has looked ahead.
  bool deliver(proto::JournalReader& reader, proto::Parcel parcel, Message& message) {
    const proto::Journal& journal = reader.journal();
    const auto handle = proto::Handle::unpack(parcel.handle);
    const auto extras = proto::Extras::unpack(parcel.extras);
    if ((extras.traits & ~proto::frozen) != 0 || proto::Timing::is_in(reader.peek_timing()) ||
        !journal.is_waiting(handle)) [[unlikely]]
      return false;
    const proto::Ticket& ticket = journal.control().ticket(handle.ticket);
    std::byte* data = client_.memories().find(proto::address_of(ticket), extras.size);
    if (data == nullptr) [[unlikely]]
      return false;
    delivery_.pacer_.hand_back_entry(reader);
    if (!reader.claim_waiting(parcel, delivery_.claimant_)) [[unlikely]]
      return false;
    const bool writable = delivery_.writable_ && extras.traits == 0;
    const auto traits = static_cast<std::uint8_t>(extras.traits | delivery_.traits_);
    MessageAccess::Mould(client_, {extras.size, extras.redeliveries, traits}, writable)
        .fill(message, handle, data);
    // Nobody else has the buffer of a slot's own ticket.
    if (writable || (proto::kind_of(ticket) == proto::Kind::slot && !client_.is_read_only())) {
      delivery_.pacer_.hand_back_payload(data, extras.size);
    } else {
      prefetch_for_write(&journal.control().ticket(proto::root_of(ticket).ticket));  // for the release
    }
    ++count_;
    bytes_ += extras.size;
    return true;
  }

 private:
  Delivery& delivery_;
  Client& client_;
  std::uint64_t count_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace shmbroker::detail
