// How a reply reaches its requester: through the Call word in the requester's slot.
//
// The server marks the ticket as mailed, then names it in the word, which commits the reply. The requester
// takes the ticket, then clears the word. So a mailed ticket is the requester's if the word names it, and the
// server's if not.
#pragma once

#include "proto/crash_point.hpp"
#include "proto/tickets.hpp"

namespace shmbroker::proto {

inline Call call_of(Control control, EndpointId requester) {
  return Call::unpack(control.endpoint(requester).call.load());
}

inline bool change_call(Control control, EndpointId requester, Call from, Call to) {
  std::uint64_t word = from.pack();
  return control.endpoint(requester).call.compare_exchange_strong(word, to.pack());
}

/// False if the call is over; the ticket is then still the server's.
inline bool mail_reply(Control control, EndpointId requester, Call served, Handle held, Extras extras,
                       ClientId server) {
  Ticket& ticket = control.ticket(held.ticket);
  ticket.extras.store(extras.pack(), relaxed);
  ticket.sequence.store(requester, relaxed);
  ticket.order.store(served.number, relaxed);
  set_state(ticket, {held.generation + 1, Phase::mailed, server});
  crash_point("reply.mailed");
  if (change_call(control, requester, served, {served.number, Stage::answered, held.ticket})) return true;
  set_state(ticket, {held.generation + 1, Phase::allocated, server});
  return false;
}

/// For a mailed ticket.
inline bool is_delivered(Control control, TicketId id) {
  const Ticket& ticket = control.ticket(id);
  return call_of(control, ticket.sequence.load(relaxed)).pack() ==
         Call{ticket.order.load(relaxed), Stage::answered, id}.pack();
}

}  // namespace shmbroker::proto
