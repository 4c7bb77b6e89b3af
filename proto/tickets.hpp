// The fields of a ticket, each under the name of what it means. transitions.hpp changes a ticket's state.
//
// A ticket is one cache line, so most of its fields serve more than one purpose:
//
//   field     when the ticket is       it holds                                          read it with
//   address   a head                   its first generation and its count of parts       shape_of
//             anything else            where its bytes are                               address_of
//   sequence  sent                     the low bits of its place in the journal          journal_place
//             a part                   the next part                                     next_part
//             mailed                   the requester                                     requester_of
//             being released           the next ticket that its holder has to release    next_to_release
//             a debt                   how many pieces it has                            piece_count
//   order     sent or taken            its place among its sender's messages             send_order
//             a request, or mailed     the number of the call                            call_number
//             a part                   its head                                          head_of
//   since     a debt                   what keeps it open                                terms_of
//             sent                     when it was sent
//             anything else            when its holder got it
//   shares    a root                   its count of references
//             sent or taken            all 64 bits of `order`                            long_send_order
//   kin       a reference              its root                                          root_of
//             a head                   its parts                                         parts_of
#pragma once

#include <cstdint>
#include <optional>

#include "proto/layout.hpp"

namespace shmbroker::proto {

inline TicketState state_of(const Ticket& ticket) {
  return TicketState::unpack(ticket.state.load(acquire));  // pairs with the previous owner's transition
}

inline Kind kind_of(const Ticket& ticket) { return static_cast<Kind>(ticket.kind.load(relaxed)); }
inline void set_kind(Ticket& ticket, Kind kind) {
  ticket.kind.store(static_cast<std::uint16_t>(kind), relaxed);
}
inline Extras extras_of(const Ticket& ticket) { return Extras::unpack(ticket.extras.load(relaxed)); }
/// The channel that its holder received it from, a mark of debts.hpp, or 0 if its holder owes it to nobody.
inline std::uint32_t origin_of(const Ticket& ticket) { return ticket.origin.load(relaxed); }

inline std::uint64_t address_of(const Ticket& ticket) { return ticket.address.load(relaxed); }

struct HeadShape {
  std::uint32_t parts = 0;
  std::uint64_t first_generation = 0;  // the head's own, when it was made
};
inline HeadShape shape_of(const Ticket& head) {
  const Handle packed = Handle::unpack(head.address.load(relaxed));
  return {packed.ticket, packed.generation};
}
inline void set_shape(Ticket& head, HeadShape shape) {
  head.address.store(Handle{shape.parts, shape.first_generation}.pack(), relaxed);
}

inline std::uint32_t journal_place(const Ticket& sent) { return sent.sequence.load(relaxed); }
inline std::uint32_t send_order(const Ticket& ticket) { return ticket.order.load(relaxed); }
/// The high bits of a send order of which only the low ones are known.
constexpr std::uint64_t short_order = ~std::uint64_t{UINT32_MAX};
/// Empty if its sender's library keeps only 32 bits. `shares` then holds something else, which is told by the
/// low bits.
inline std::optional<std::uint64_t> long_send_order(const Ticket& ticket) {
  const std::uint64_t whole = ticket.shares.load(relaxed);
  const std::uint32_t low = send_order(ticket);
  if (Shares::Count::get(whole ^ low) != 0 || whole >= short_order) return std::nullopt;
  return (whole & short_order) | low;
}
/// For two tickets of one sender.
inline bool was_sent_before(const Ticket& one, const Ticket& other) {
  const auto first = long_send_order(one);
  const auto second = long_send_order(other);
  return first && second ? *first < *second
                         : static_cast<std::int32_t>(send_order(one) - send_order(other)) < 0;
}
inline void copy_send_order(const Ticket& from, Ticket& to) {
  to.order.store(send_order(from), relaxed);
  to.shares.store(from.shares.load(relaxed), relaxed);
}
inline void set_place_and_order(Ticket& ticket, std::uint64_t journal_place, std::uint64_t send_order) {
  ticket.sequence.store(static_cast<std::uint32_t>(journal_place), relaxed);
  ticket.order.store(static_cast<std::uint32_t>(send_order), relaxed);
  ticket.shares.store(send_order, relaxed);
}

inline TicketId next_part(const Ticket& part) { return part.sequence.load(relaxed); }
inline TicketId head_of(const Ticket& part) {
  return part.order.load(acquire);  // so that a second look at the state comes after this one
}
inline void set_next_and_head(Ticket& part, TicketId next, TicketId head) {
  part.sequence.store(next, relaxed);
  part.order.store(head, relaxed);
}

inline EndpointId requester_of(const Ticket& reply) { return reply.sequence.load(relaxed); }
inline std::uint32_t call_number(const Ticket& ticket) { return ticket.order.load(relaxed); }
inline void set_call(Ticket& reply, EndpointId requester, std::uint32_t number) {
  reply.sequence.store(requester, relaxed);
  reply.order.store(number, relaxed);
}

inline TicketId next_to_release(const Ticket& ticket) { return ticket.sequence.load(relaxed); }
inline void set_next_to_release(Ticket& ticket, TicketId next) { ticket.sequence.store(next, relaxed); }

inline Handle root_of(const Ticket& reference) { return Handle::unpack(reference.kin.load(relaxed)); }
inline void set_root(Ticket& reference, Handle root) { reference.kin.store(root.pack(), relaxed); }

inline PartList parts_of(const Ticket& head) { return PartList::unpack(head.kin.load(relaxed)); }
inline void set_parts(Ticket& head, PartList parts) {
  head.kin.store(parts.pack(), release);  // so that whoever takes over the head finds the part's own fields
}

}  // namespace shmbroker::proto
