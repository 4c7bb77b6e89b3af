// A link's journal: a ring of entries with one writer, which outlives that and its readers.
//
// Sending marks the ticket as sent, then stamps the entry; the stamp commits. A writer that dies in between
// leaves a ticket that is_published() disowns. Receiving claims the ticket, then advances the tail. A reader
// that dies in between leaves an entry that the next reader's claim rejects.
//
// On a lossy link the writer does not wait. It evicts the oldest ticket and writes over its entry, so there
// the reader's claim is a compare-and-swap. So it is where receivers balance, since they read each other's
// links. Only the ticket says who has a message, and the tail says that all before it are taken.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

#include "proto/crash_point.hpp"
#include "proto/layout.hpp"
#include "proto/transitions.hpp"

namespace shmbroker::proto {

constexpr std::uint64_t journal_bytes(std::uint32_t capacity) {
  return round_up(std::bit_ceil(capacity) * sizeof(Entry), page_size);
}

/// What travels from sender to receiver, as a private copy.
struct Parcel {
  std::uint64_t handle = 0;  // Handle
  std::uint64_t extras = 0;  // Extras
};

/// When a message is published.
struct Moment {
  std::uint32_t clock = 0;   // Header::clock
  std::uint64_t timing = 0;  // a Timing, if the message is a sample of the latency
};

/// Who takes a message.
struct Claimant {
  ClientId client = nobody;
  std::uint32_t channel = 0;
  std::uint32_t clock = 0;
  EndpointId contender = nobody;  // its endpoint, if it balances
};

/// For a ticket that no other receiver can get.
inline void make_taken(Ticket& ticket, std::uint64_t generation, std::uint64_t extras,
                       const Claimant& claimant) {
  ticket.extras.store(extras, relaxed);
  ticket.origin.store(claimant.channel, relaxed);
  ticket.since.store(claimant.clock, relaxed);
  crash_point("receive.noted");
  Transition::claim(ticket, generation, claimant.client);
  crash_point("receive.claimed");
}

class Journal {
 public:
  /// For a place that the caller trusts.
  Journal(Control control, LinkId link, std::uint64_t offset, std::uint32_t capacity)
      : control_(control),
        slot_(&control.link(link)),
        entries_(control.entries(offset)),
        mask_(std::bit_ceil(capacity) - 1),
        capacity_(capacity),
        link_(link) {}

  /// From the link's slot, unless what stands there is impossible.
  static std::optional<Journal> find(Control control, LinkId link) {
    const std::uint64_t offset = control.link(link).journal.load(relaxed);
    const std::uint32_t capacity = control.link(link).capacity.load(relaxed);
    if (capacity == 0 || capacity > max_capacity || offset % page_size != 0 ||
        offset > journals_size - journal_bytes(capacity)) {
      return std::nullopt;
    }
    return Journal(control, link, offset, capacity);
  }

  [[nodiscard]] Control control() const { return control_; }
  [[nodiscard]] LinkId link() const { return link_; }
  [[nodiscard]] LinkSlot& slot() const { return *slot_; }
  [[nodiscard]] std::uint32_t capacity() const { return capacity_; }
  [[nodiscard]] Entry& entry(std::uint64_t sequence) const { return entries_[sequence & mask_]; }

  [[nodiscard]] bool has(std::uint64_t sequence) const {
    return entry(sequence).stamp.load(acquire) == sequence + 1;  // pairs with JournalWriter::publish
  }
  /// Of an entry that is published.
  [[nodiscard]] Parcel parcel(std::uint64_t sequence) const {
    return {entry(sequence).handle.load(relaxed), entry(sequence).extras.load(relaxed)};
  }
  [[nodiscard]] bool is_drained() const {
    const std::uint64_t tail = slot_->tail.load(acquire);
    return entry(tail).stamp.load(acquire) <= tail;
  }

  /// How many entries of a lossless link are published from `tail` on.
  [[nodiscard]] std::uint64_t count_from(std::uint64_t tail) const {
    std::uint64_t count = 0;
    for (std::uint64_t step = mask_ + 1; step != 0; step /= 2) {
      // A later stamp is of a sender that has gone round since the tail was read.
      const std::uint64_t last = tail + count + step - 1;
      if (entry(last).stamp.load(relaxed) > last) count += step;
    }
    return count;
  }

  /// How many entries have been published. It reads the whole ring.
  [[nodiscard]] std::uint64_t find_head() const {
    std::uint64_t head = 0;
    for (std::uint64_t place = 0; place <= mask_; ++place)
      head = std::max(head, entry(place).stamp.load(acquire));
    return head;
  }

  /// The ticket at that place of the ring, if it still waits on this link.
  [[nodiscard]] std::optional<Handle> waiting_at(std::uint64_t sequence) const {
    const Handle handle = Handle::unpack(entry(sequence).handle.load(relaxed));
    // An entry that is being written names a ticket that is still its sender's.
    const bool waits = is_waiting(handle) && is_published(control_.ticket(handle.ticket));
    return waits ? std::optional(handle) : std::nullopt;
  }
  /// False if a reader took it, or if the handle is stale or repeated.
  [[nodiscard]] bool is_waiting(Handle handle) const {
    return control_.ticket(handle.ticket).state.load(acquire) ==  // pairs with JournalWriter::publish
           TicketState{handle.generation, Phase::sent, link_}.pack();
  }
  /// Takes a waiting ticket away from the reader, to let go of it.
  [[nodiscard]] bool evict(Handle handle, ClientId owner) const {
    if (!Transition::evict(control_.ticket(handle.ticket), handle.generation, link_, owner)) return false;
    crash_point("lossy.evicted");
    return true;
  }

  /// For a ticket that is marked as sent on this link.
  [[nodiscard]] bool is_published(const Ticket& ticket) const {
    const std::uint32_t sequence = journal_place(ticket);
    const std::uint64_t stamp = entry(sequence).stamp.load(acquire);
    return stamp != 0 && static_cast<std::uint32_t>(stamp - 1) == sequence;
  }

 private:
  Control control_;
  LinkSlot* slot_;
  Entry* entries_;
  std::uint64_t mask_;
  std::uint32_t capacity_;
  LinkId link_;
};

/// A link has one writer in its whole life, so the head is private to it.
class JournalWriter {
 public:
  explicit JournalWriter(const Journal& journal) : journal_(journal) {}

  [[nodiscard]] const Journal& journal() const { return journal_; }
  [[nodiscard]] std::uint64_t head() const { return head_; }

  /// How many entries may be published. Reads the reader's cache line only if fewer than `wanted` are known.
  std::uint64_t room(std::uint64_t wanted) {
    if (known_room() < wanted) queued();
    return known_room();
  }
  [[nodiscard]] std::uint64_t known_room() const { return journal_.capacity() - (head_ - tail_); }

  std::uint64_t queued() {
    const std::uint64_t tail = journal_.slot().tail.load(acquire);  // pairs with JournalReader::acknowledge
    if (head_ - tail <= journal_.capacity()) tail_ = tail;
    return head_ - tail_;
  }

  /// Passes on a ticket that the caller holds. There must be room, or on a lossy link an eviction.
  void publish(Handle held, Extras extras, std::uint64_t order, Moment moment = {}) {
    Ticket& ticket = journal_.control().ticket(held.ticket);
    const Handle sent{held.ticket, held.generation + 1};
    const std::uint64_t address = moment.timing != 0 ? moment.timing : address_of(ticket);
    ticket.since.store(moment.clock, relaxed);
    set_place_and_order(ticket, head_, order);
    crash_point("send.numbered");
    Transition::mark_sent(ticket, sent.generation, journal_.link());
    crash_point("send.marked");
    Entry& entry = journal_.entry(head_);
    entry.handle.store(sent.pack(), relaxed);
    entry.extras.store(extras.pack(), relaxed);
    entry.address.store(address, relaxed);
    crash_point("send.written");
    entry.stamp.store(++head_, release);  // pairs with Journal::has
    crash_point("send.published");
  }

 private:
  Journal journal_;
  std::uint64_t head_ = 0;
  std::uint64_t tail_ = 0;  // as last seen
};

/// A reader goes on where the link's previous reader stopped.
class JournalReader {
 public:
  /// `may_be_lapped`: others take entries too, so the writer may be a whole ring ahead.
  explicit JournalReader(const Journal& journal, bool may_be_lapped = false)
      : journal_(journal),
        next_(journal.slot().tail.load(acquire)),
        tail_(next_),
        overrun_(may_be_lapped ? UINT64_MAX / 2 : 0) {}

  [[nodiscard]] const Journal& journal() const { return journal_; }
  [[nodiscard]] std::uint64_t next() const { return next_; }
  [[nodiscard]] bool has_next() const {
    return journal_.entry(next_).stamp.load(acquire) - (next_ + 1) <=
           overrun_;  // pairs with JournalWriter::publish
  }

  /// Requires has_next().
  [[nodiscard]] Parcel peek() const { return journal_.parcel(next_); }

  /// The next entry's Timing, if Timing::is_in() it.
  [[nodiscard]] std::uint64_t peek_timing() const { return journal_.entry(next_).address.load(relaxed); }

  /// Consumes the next entry, and takes its ticket if that still waits.
  bool claim(Parcel parcel, const Claimant& claimant) {
    if (journal_.is_waiting(Handle::unpack(parcel.handle)) && claim_waiting(parcel, claimant)) return true;
    catch_up();
    return false;
  }
  /// For a ticket that was just seen to wait. False, with nothing consumed, if another receiver has got it.
  bool claim_waiting(Parcel parcel, const Claimant& claimant) {
    const Handle handle = Handle::unpack(parcel.handle);
    Ticket& ticket = journal_.control().ticket(handle.ticket);
    if (claimant.contender != nobody) {
      journal_.control().endpoint(claimant.contender).claimed_extras.store(parcel.extras, relaxed);
      if (!is_next(ticket) ||
          !Transition::win(ticket, handle.generation, journal_.link(), claimant.contender)) [[unlikely]]
        return false;
      crash_point("receive.won");
    }
    skip();
    make_taken(ticket, handle.generation, parcel.extras, claimant);
    return true;
  }

  /// As claim, on a lossy link.
  bool claim_lossy(Parcel parcel, ClientId client, std::uint32_t clock) {
    const Handle handle = Handle::unpack(parcel.handle);
    Ticket& ticket = journal_.control().ticket(handle.ticket);
    if (!journal_.is_waiting(handle) || !is_next(ticket) ||
        !Transition::claim_lossy(ticket, handle.generation, journal_.link(), client)) {
      catch_up();
      return false;
    }
    skip();
    crash_point("lossy.claimed");
    ticket.extras.store(parcel.extras, relaxed);
    ticket.origin.store(0, relaxed);  // a monitor's death loses nothing
    ticket.since.store(clock, relaxed);
    return true;
  }

  /// Before the claim, and not on a lossy link. Its line then goes back to the writer ready for writing.
  void dirty_entry() { journal_.entry(next_).address.store(0, relaxed); }

  void skip() { ++next_; }

  /// Gives the consumed entries back to the writer. If there are any, it is a fence.
  void acknowledge() {
    // The swap pairs with JournalWriter::queued. Another reader only ever raises the tail.
    for (std::uint64_t expected = tail_; expected < next_; expected = tail_) {
      if (journal_.slot().tail.compare_exchange_strong(tail_, next_) || tail_ < expected) [[likely]]
        break;
    }
    fence_after_swap();
    next_ = tail_ = std::max(next_, tail_);
    crash_point("receive.acknowledged");
  }

 private:
  /// This tells the parcel of the next entry from one that is being written over it.
  [[nodiscard]] bool is_next(const Ticket& waiting) const {
    return journal_place(waiting) == static_cast<std::uint32_t>(next_);
  }
  /// After a miss, moves on to the oldest entry that can still be waiting.
  void catch_up() {
    const std::uint64_t stamp = journal_.entry(next_).stamp.load(relaxed);
    const std::uint64_t lapped = stamp - std::min<std::uint64_t>(stamp, journal_.capacity());
    next_ = std::max({next_ + 1, lapped, journal_.slot().tail.load(relaxed)});
  }

  Journal journal_;
  std::uint64_t next_;
  std::uint64_t tail_;     // as last seen
  std::uint64_t overrun_;  // how far the writer may be ahead of a whole ring
};

}  // namespace shmbroker::proto
