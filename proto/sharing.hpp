// Buffers with several references, messages of several parts, and letting go of either.
//
// A shared buffer's own ticket is its root, which nobody holds; each reference is a bare ticket. A reference
// is pending while it changes the root's count, so a death leaves the count exact unless it leaves a pending
// ticket, and then never too low. The daemon marks such a root suspect, and frees it once no ticket names it.
// It looks for that in every turn, so at least once a second.
//
// A multipart message is a head ticket with a list of parts. The head names the part that is on its way in or
// out, so whoever takes over a head can find every part.
#pragma once

#include <algorithm>
#include <optional>

#include "proto/crash_point.hpp"
#include "proto/transitions.hpp"

namespace shmbroker::proto {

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

/// What a new reference says.
struct View {
  std::uint64_t address = 0;
  Extras extras{};
  std::uint32_t origin = 0;
};

inline View view_of(const Ticket& ticket) {
  View view{address_of(ticket), extras_of(ticket), origin_of(ticket)};
  view.extras.traits |= frozen;
  return view;
}

/// Fills in a pending ticket. The root's count does not include it yet.
inline void describe_reference(Ticket& reference, Handle root, const View& view) {
  reference.address.store(view.address, relaxed);
  reference.extras.store(view.extras.pack(), relaxed);
  reference.origin.store(view.origin, relaxed);
  set_root(reference, root);
  set_kind(reference, Kind::reference);
}

/// Makes the held ticket a root, and the pending `blank` the reference that stands for it. The reference is
/// complete first, so that the message is accounted for once, wherever its holder dies. `count` is 1, plus
/// the references that the caller has described ahead.
inline void make_root(Control control, Handle held, Handle blank, ClientId client, const View& view,
                      std::uint64_t count = 1) {
  Ticket& root = control.ticket(held.ticket);
  Ticket& reference = control.ticket(blank.ticket);
  copy_send_order(root, reference);
  reference.since.store(root.since.load(relaxed), relaxed);
  describe_reference(reference, held, view);
  crash_point("share.rooting");
  Transition::complete(reference, blank.generation, client);
  root.shares.store(count, release);  // after that, since it overwrites the send order
  crash_point("share.first");
  Transition::become_root(root, held.generation);
  crash_point("share.rooted");
}

/// Makes the pending `blank` one more reference to a root that the caller has a reference to.
inline void add_reference(Control control, Handle root, Handle blank, const View& view, ClientId client) {
  Ticket& reference = control.ticket(blank.ticket);
  describe_reference(reference, root, view);
  crash_point("share.named");
  control.ticket(root.ticket).shares.fetch_add(Shares::step + 1);
  crash_point("share.counted");
  Transition::complete(reference, blank.generation, client);
}

inline std::uint32_t part_count(const Ticket& head) { return std::min(shape_of(head).parts, max_parts); }
inline TicketId first_part(const Ticket& head) { return parts_of(head).first; }

/// Calls `visit(Ticket&)` for each part of a whole head.
template <class Visit>
void each_part(Control control, const Ticket& head, Visit visit) {
  TicketId id = first_part(head);
  for (std::uint32_t left = part_count(head); left > 0 && id < max_tickets; --left) {
    Ticket& part = control.ticket(id);
    id = next_part(part);
    visit(part);
  }
}

/// Makes the pending `blank` a head with no part yet.
inline void make_head(Control control, Handle blank, std::uint32_t parts, Extras extras, ClientId client) {
  Ticket& head = control.ticket(blank.ticket);
  set_shape(head, {parts, blank.generation});
  head.extras.store(extras.pack(), relaxed);
  set_parts(head, {});
  set_kind(head, Kind::head);
  Transition::complete(head, blank.generation, client);
}

/// Whether a head that is allocated, or is on its way out, has yet to be published for the first time. Only
/// then do the origins of its parts mean anything.
inline bool is_unsent(const Ticket& head, TicketState state) {
  return state.generation == shape_of(head).first_generation + (state.phase == Phase::allocated ? 0 : 1);
}

/// Puts a held ticket in front of the parts of a held head.
inline void attach_part(Control control, TicketId head, Handle held) {
  Ticket& whole = control.ticket(head);
  Ticket& part = control.ticket(held.ticket);
  const TicketId first = first_part(whole);
  set_next_and_head(part, first, head);
  set_parts(whole, {first, held.ticket});
  crash_point("join.moving");
  Transition::become_part(part, held.generation);
  crash_point("join.moved");
  set_parts(whole, {held.ticket});
}

inline bool is_part_of(Control control, TicketId id, TicketId head) {
  if (id >= max_tickets) return false;
  const Ticket& ticket = control.ticket(id);
  const TicketState state = state_of(ticket);
  // The second look is for a ticket that has left, and whose `order` another process is writing.
  return state.phase == Phase::part && head_of(ticket) == head && ticket.state.load(acquire) == state.pack();
}

/// Gives the first part of a held head to `owner`: with that origin, or else with the one that it had.
inline std::optional<Handle> detach_part(Control control, TicketId head, ClientId owner,
                                         std::optional<std::uint32_t> origin = 0) {
  Ticket& whole = control.ticket(head);
  PartList list = parts_of(whole);
  if (!is_part_of(control, list.moving, head)) {
    if (!is_part_of(control, list.first, head)) return std::nullopt;
    list = {next_part(control.ticket(list.first)), list.first};
    set_parts(whole, list);
    crash_point("split.moving");
  }
  Ticket& part = control.ticket(list.moving);
  if (origin) part.origin.store(*origin, relaxed);
  const std::uint64_t generation = state_of(part).generation;
  Transition::leave_head(part, generation, owner);
  crash_point("split.moved");
  set_parts(whole, {list.first});
  return Handle{list.moving, generation};
}

/// A shorter way for the first steps of letting go of a head: frees its parts up to the first that is more
/// than a slot. `heir` is as for let_go, which has to follow.
template <class Heir>
void free_plain_parts(Control control, Handle head, ClientId owner, Heir& heir) {
  Ticket& whole = control.ticket(head.ticket);
  Transition::dismantle(whole, head.generation, owner);
  EndpointId lessee = nobody;
  const auto wake_lessee = [&] {
    if (lessee == nobody) return;
    fence();  // pairs with that of whoever posts a notice that it waits for memory
    heir.wake(lessee);
  };
  for (TicketId id = first_part(whole); is_part_of(control, id, head.ticket);) {
    Ticket& part = control.ticket(id);
    if (kind_of(part) != Kind::slot) break;
    if (const EndpointId endpoint = part.endpoint.load(relaxed); endpoint != lessee) {
      wake_lessee();
      lessee = endpoint;
    }
    const PartList rest{next_part(part), id};
    set_parts(whole, rest);
    crash_point("split.moving");
    Transition::release_unfenced(part, state_of(part).generation);
    crash_point("release.freed");
    id = rest.first;
  }
  wake_lessee();
}

inline void flag_return(Control control, TicketId id) {
  control.returns(id).fetch_or(std::uint64_t{1} << id % 64);
}

/// One step of letting go of a ticket that `owner` holds. `heir` hears what follows from it:
///   hold(TicketId)    `owner` has this one to let go of as well
///   wake(EndpointId)  that endpoint may be waiting for what came back
template <class Heir>
void let_go(Control control, Handle held, ClientId owner, Heir& heir) {
  Ticket& ticket = control.ticket(held.ticket);
  const Kind kind = kind_of(ticket);
  if (kind == Kind::block) {
    const MemoryId region = Address::Memory::get32(address_of(ticket));
    Transition::return_block(ticket, held.generation);
    crash_point("block.returned");
    flag_return(control, held.ticket);
    crash_point("block.flagged");
    return heir.wake(control.memory(region).creator.load());
  }
  if (kind == Kind::head) {
    Transition::dismantle(ticket, held.generation, owner);
    if (const auto part = detach_part(control, held.ticket, owner)) {
      heir.hold(held.ticket);
      return heir.hold(part->ticket);
    }
  }
  if (const Handle root = root_of(ticket); kind == Kind::reference && is_shared(control, root)) {
    Ticket& buffer = control.ticket(root.ticket);
    Transition::dismantle(ticket, held.generation, owner);
    crash_point("unshare.pending");
    const bool last = Shares::Count::get(buffer.shares.fetch_add(Shares::step - 1)) == 1;
    crash_point("unshare.counted");
    if (last && Transition::take_root(buffer, root.generation, owner)) {
      crash_point("unshare.seized");
      heir.hold(root.ticket);
    }
  }
  const EndpointId lessee = ticket.endpoint.load(relaxed);
  Transition::release(ticket, held.generation);
  crash_point("release.freed");
  heir.wake(lessee);
}

}  // namespace shmbroker::proto
