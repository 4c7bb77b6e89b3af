// A link's journal: a ring of entries with one writer and one reader, which outlives both.
//
// Sending marks the ticket as sent, then stamps the entry; the stamp commits. A writer that dies in between
// leaves a ticket that is_published() disowns. Receiving claims the ticket, then advances the tail. A reader
// that dies in between leaves an entry that the next reader's claim rejects.
//
// On a lossy link the writer does not wait. It evicts the oldest ticket and writes over its entry, so there
// the reader's claim is a compare-and-swap.
#pragma once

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
  [[nodiscard]] bool is_drained() const {
    const std::uint64_t tail = slot_->tail.load(acquire);
    return entry(tail).stamp.load(acquire) <= tail;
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
  Parcel publish(Handle held, Extras extras, std::uint64_t order) {
    Ticket& ticket = journal_.control().ticket(held.ticket);
    const Handle sent{held.ticket, held.generation + 1};
    const Parcel parcel{sent.pack(), extras.pack()};
    const std::uint64_t address = address_of(ticket);
    set_place_and_order(ticket, head_, order);
    crash_point("send.numbered");
    Transition::mark_sent(ticket, sent.generation, journal_.link());
    crash_point("send.marked");
    Entry& entry = journal_.entry(head_);
    entry.handle.store(parcel.handle, relaxed);
    entry.extras.store(parcel.extras, relaxed);
    entry.address.store(address, relaxed);
    crash_point("send.written");
    entry.stamp.store(++head_, release);  // pairs with Journal::has
    crash_point("send.published");
    return parcel;
  }

 private:
  Journal journal_;
  std::uint64_t head_ = 0;
  std::uint64_t tail_ = 0;  // as last seen
};

/// A reader goes on where the link's previous reader stopped.
class JournalReader {
 public:
  explicit JournalReader(const Journal& journal, bool lossy = false)
      : journal_(journal), next_(journal.slot().tail.load(acquire)), overrun_(lossy ? UINT64_MAX / 2 : 0) {}

  [[nodiscard]] const Journal& journal() const { return journal_; }
  [[nodiscard]] std::uint64_t next() const { return next_; }
  [[nodiscard]] bool has_next() const {
    return journal_.entry(next_).stamp.load(acquire) - (next_ + 1) <=
           overrun_;  // pairs with JournalWriter::publish
  }

  /// Requires has_next().
  [[nodiscard]] Parcel peek() const {
    const Entry& entry = journal_.entry(next_);
    return {entry.handle.load(relaxed), entry.extras.load(relaxed)};
  }

  /// Consumes the next entry, and takes its ticket if that still waits. Nobody but the link's one reader
  /// changes a published ticket, so this needs no compare-and-swap.
  bool claim(Parcel parcel, ClientId client, std::uint32_t channel, std::uint32_t clock) {
    const bool waits = journal_.is_waiting(Handle::unpack(parcel.handle));
    waits ? claim_waiting(parcel, client, channel, clock) : skip();
    return waits;
  }
  void claim_waiting(Parcel parcel, ClientId client, std::uint32_t channel, std::uint32_t clock) {
    skip();
    const Handle handle = Handle::unpack(parcel.handle);
    Ticket& ticket = journal_.control().ticket(handle.ticket);
    ticket.extras.store(parcel.extras, relaxed);
    ticket.origin.store(channel, relaxed);
    ticket.since.store(clock, relaxed);
    crash_point("receive.noted");
    Transition::claim(ticket, handle.generation, client);
    crash_point("receive.claimed");
  }

  /// As claim, on a lossy link. After a miss it moves on to the oldest entry that can still be waiting.
  bool claim_lossy(Parcel parcel, ClientId client, std::uint32_t clock) {
    const std::uint64_t sequence = next_++;
    const Handle handle = Handle::unpack(parcel.handle);
    Ticket& ticket = journal_.control().ticket(handle.ticket);
    // The sequence tells the parcel of this entry from one that was being written over it.
    if (!journal_.is_waiting(handle) || journal_place(ticket) != static_cast<std::uint32_t>(sequence) ||
        !Transition::claim_lossy(ticket, handle.generation, journal_.link(), client)) {
      const std::uint64_t stamp = journal_.entry(sequence).stamp.load(relaxed);
      if (stamp > next_ + journal_.capacity()) next_ = stamp - journal_.capacity();
      return false;
    }
    crash_point("lossy.claimed");
    ticket.extras.store(parcel.extras, relaxed);
    ticket.origin.store(0, relaxed);  // a monitor's death loses nothing
    ticket.since.store(clock, relaxed);
    return true;
  }

  /// Before the claim, and not on a lossy link. Its line then goes back to the writer ready for writing.
  void dirty_entry() { journal_.entry(next_).address.store(0, relaxed); }

  void skip() { ++next_; }

  /// Gives the consumed entries back to the writer.
  void acknowledge() {
    journal_.slot().tail.store(next_, release);  // pairs with JournalWriter::queued
    crash_point("receive.acknowledged");
  }

 private:
  Journal journal_;
  std::uint64_t next_;
  std::uint64_t overrun_;  // how far the writer may be ahead of a whole ring
};

}  // namespace shmbroker::proto
