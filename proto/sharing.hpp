// Buffers with several references, messages of several parts, and letting go of either.
//
// A shared buffer's own ticket is its root, which nobody holds; each reference is a bare ticket. A reference
// is pending while it changes the root's count, so a death leaves the count exact unless it leaves a pending
// ticket, and then never too low. The daemon marks such a root suspect, and frees it once no ticket names it.
//
// A multipart message is a head ticket with a list of parts. The head names the part that is on its way in or
// out, so whoever takes over a head can find every part.
#pragma once

#include <algorithm>
#include <optional>

#include "proto/crash_point.hpp"
#include "proto/tickets.hpp"

namespace shmbroker::proto {

inline Handle root_of(const Ticket& reference) { return Handle::unpack(reference.kin.load(relaxed)); }

/// The ticket that has the bytes, or the parts.
inline TicketId buffer_of(Control control, TicketId id) {
  const Ticket& ticket = control.ticket(id);
  return kind_of(ticket) == Kind::reference ? root_of(ticket).ticket : id;
}

/// False for the root of a reference whose holder died before it had made that a root.
inline bool is_shared(Control control, Handle root) {
  return control.ticket(root.ticket).state.load(acquire) ==
         TicketState{root.generation, Phase::shared, 0}.pack();
}

/// Makes the held ticket a root, and the pending `blank` its one reference. The reference is complete first,
/// so that the message is accounted for once, wherever its holder dies.
inline void make_root(Control control, Handle held, Handle blank, ClientId client) {
  Ticket& root = control.ticket(held.ticket);
  Ticket& reference = control.ticket(blank.ticket);
  Extras extras = extras_of(root);
  extras.traits |= frozen;
  reference.address.store(root.address.load(relaxed), relaxed);
  reference.extras.store(extras.pack(), relaxed);
  reference.order.store(root.order.load(relaxed), relaxed);
  reference.since.store(root.since.load(relaxed), relaxed);
  reference.origin.store(root.origin.load(relaxed), relaxed);
  reference.kin.store(held.pack(), relaxed);
  set_kind(reference, Kind::reference);
  root.shares.store(1, relaxed);
  crash_point("share.rooting");
  set_state(reference, {blank.generation, state_of(root).phase, client});
  crash_point("share.first");
  set_state(root, {held.generation, Phase::shared, 0});
  crash_point("share.rooted");
}

/// Makes the pending `blank` one more reference to a root that the caller has a reference to.
inline void add_reference(Control control, Handle root, Handle blank, std::uint64_t address, Extras extras,
                          ClientId client) {
  Ticket& reference = control.ticket(blank.ticket);
  reference.address.store(address, relaxed);
  reference.extras.store(extras.pack(), relaxed);
  reference.kin.store(root.pack(), relaxed);
  set_kind(reference, Kind::reference);
  crash_point("share.named");
  control.ticket(root.ticket).shares.fetch_add(Shares::step + 1);
  crash_point("share.counted");
  set_state(reference, {blank.generation, Phase::allocated, client});
}

inline std::uint32_t part_count(const Ticket& head) {
  return std::min(Handle::unpack(head.address.load(relaxed)).ticket, max_parts);
}
inline TicketId first_part(const Ticket& head) { return PartList::unpack(head.kin.load(relaxed)).first; }
inline TicketId next_part(const Ticket& part) { return part.sequence.load(relaxed); }

/// Makes the pending `blank` a head with no part yet.
inline void make_head(Control control, Handle blank, std::uint32_t parts, Extras extras, ClientId client) {
  Ticket& head = control.ticket(blank.ticket);
  head.address.store(Handle{parts, blank.generation}.pack(), relaxed);
  head.extras.store(extras.pack(), relaxed);
  head.kin.store(PartList{}.pack(), relaxed);
  set_kind(head, Kind::head);
  set_state(head, {blank.generation, Phase::allocated, client});
}

/// Whether a head with this state has yet to be published for the first time.
inline bool is_unsent(const Ticket& head, TicketState state) {
  const std::uint64_t first = Handle::unpack(head.address.load(relaxed)).generation;
  return state.generation == first + (state.phase == Phase::allocated ? 0 : 1);
}

/// Puts a held ticket in front of the parts of a held head.
inline void attach_part(Control control, TicketId head, Handle held) {
  Word64& list = control.ticket(head).kin;
  Ticket& part = control.ticket(held.ticket);
  const TicketId first = first_part(control.ticket(head));
  part.sequence.store(first, relaxed);
  part.order.store(head, relaxed);
  list.store(PartList{first, held.ticket}.pack(), release);
  crash_point("join.moving");
  set_state(part, {held.generation, Phase::part, 0});
  crash_point("join.moved");
  list.store(PartList{held.ticket}.pack(), release);
}

inline bool is_part_of(Control control, TicketId id, TicketId head) {
  if (id >= max_tickets) return false;
  const Ticket& ticket = control.ticket(id);
  const TicketState state = state_of(ticket);
  // The second look is for a ticket that has left, and whose `order` another process is writing.
  return state.phase == Phase::part && ticket.order.load(acquire) == head &&
         ticket.state.load(acquire) == state.pack();
}

/// Gives the first part of a held head to `owner`: with `as_received`, as it was before the join.
inline std::optional<Handle> detach_part(Control control, TicketId head, ClientId owner,
                                         bool as_received = false) {
  Word64& word = control.ticket(head).kin;
  PartList list = PartList::unpack(word.load(relaxed));
  if (!is_part_of(control, list.moving, head)) {
    if (!is_part_of(control, list.first, head)) return std::nullopt;
    list = {next_part(control.ticket(list.first)), list.first};
    word.store(list.pack(), release);
    crash_point("split.moving");
  }
  Ticket& part = control.ticket(list.moving);
  if (!as_received) part.origin.store(0, relaxed);
  const std::uint64_t generation = state_of(part).generation;
  set_state(part, {generation, part.origin.load(relaxed) != 0 ? Phase::taken : Phase::allocated, owner});
  crash_point("split.moved");
  word.store(PartList{list.first}.pack(), release);
  return Handle{list.moving, generation};
}

inline void flag_return(Control control, TicketId id) {
  control.returns(id).fetch_or(std::uint64_t{1} << id % 64);
}

/// One step of letting go of a ticket that `owner` holds. `heir` hears what follows from it:
///   hold(TicketId)    `owner` has this one to let go of as well
///   wake(EndpointId)  that endpoint may be waiting for what came back
///   report_suspect()  the daemon may now be able to free a root
template <class Heir>
void let_go(Control control, Handle held, ClientId owner, Heir& heir) {
  Ticket& ticket = control.ticket(held.ticket);
  const Kind kind = kind_of(ticket);
  if (kind == Kind::block) {
    const MemoryId region = Address::Memory::get32(ticket.address.load(relaxed));
    set_state(ticket, {held.generation, Phase::returned, 0});
    crash_point("block.returned");
    flag_return(control, held.ticket);
    crash_point("block.flagged");
    return heir.wake(control.memory(region).creator.load());
  }
  if (kind == Kind::head) {
    set_state(ticket, {held.generation, Phase::pending, owner});
    if (const auto part = detach_part(control, held.ticket, owner)) {
      heir.hold(held.ticket);
      return heir.hold(part->ticket);
    }
  }
  const Ticket* still_shared = nullptr;
  if (const Handle root = root_of(ticket); kind == Kind::reference && is_shared(control, root)) {
    Ticket& buffer = control.ticket(root.ticket);
    set_state(ticket, {held.generation, Phase::pending, owner});
    crash_point("unshare.pending");
    const bool last = Shares::Count::get(buffer.shares.fetch_add(Shares::step - 1)) == 1;
    crash_point("unshare.counted");
    if (!last) {
      still_shared = &buffer;
    } else if (seize(buffer, {root.generation, Phase::shared, 0}, owner)) {
      crash_point("unshare.seized");
      heir.hold(root.ticket);
    }
  }
  const EndpointId lessee = ticket.endpoint.load(relaxed);
  make_free(ticket, held.generation);
  crash_point("release.freed");
  // After make_free: either this sees the mark, or the daemon's search does not see this ticket.
  if (still_shared != nullptr && (still_shared->shares.load() & Shares::suspect) != 0) heir.report_suspect();
  heir.wake(lessee);
}

}  // namespace shmbroker::proto
