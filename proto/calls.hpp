// How a reply reaches its requester: through the Call word in the requester's slot.
//
// The server marks the ticket as mailed, then names it in the word, which commits the reply. The requester
// takes the ticket, then clears the word. So a mailed ticket is the requester's if the word names it, and the
// server's if not.
#pragma once

#include "proto/crash_point.hpp"
#include "proto/transitions.hpp"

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
  set_call(ticket, requester, served.number);
  Transition::mail(ticket, held.generation + 1, server);
  crash_point("reply.mailed");
  if (change_call(control, requester, served, {served.number, Stage::answered, held.ticket})) return true;
  Transition::recall(ticket, held.generation + 1, server);
  return false;
}

/// For a mailed ticket.
inline bool is_delivered(Control control, TicketId id) {
  const Ticket& ticket = control.ticket(id);
  return call_of(control, requester_of(ticket)).pack() ==
         Call{call_number(ticket), Stage::answered, id}.pack();
}

}  // namespace shmbroker::proto
