// The changes of owner that involve no link. Each is one atomic write of the ticket's state, so that a
// process can die between any two instructions and the tickets still tell who has what.
#pragma once

#include <cstdint>
#include <optional>

#include "proto/layout.hpp"

namespace shmbroker::proto {

inline TicketState state_of(const Ticket& ticket) {
  return TicketState::unpack(ticket.state.load(acquire));  // pairs with the write of the previous owner
}

inline Kind kind_of(const Ticket& ticket) { return static_cast<Kind>(ticket.kind.load(relaxed)); }
inline void set_kind(Ticket& ticket, Kind kind) {
  ticket.kind.store(static_cast<std::uint16_t>(kind), relaxed);
}
inline Extras extras_of(const Ticket& ticket) { return Extras::unpack(ticket.extras.load(relaxed)); }

/// By whoever alone may change it.
inline void set_state(Ticket& ticket, TicketState state) {
  ticket.state.store(state.pack(), release);  // pairs with state_of
}

/// Takes a ticket that others may be after as well. A head is taken only to be taken apart.
inline bool seize(Ticket& ticket, TicketState seen, ClientId owner) {
  std::uint64_t word = seen.pack();
  const Phase phase = kind_of(ticket) == Kind::head ? Phase::pending : Phase::allocated;
  return ticket.state.compare_exchange_strong(word, TicketState{seen.generation, phase, owner}.pack());
}

/// Takes a free slot of `lease`, and returns its new generation.
/// The daemon raises the generation before it puts a ticket in another lease, so the swap succeeds only if
/// the lease that was read before it still holds.
inline std::optional<std::uint64_t> allocate(Ticket& ticket, std::uint32_t lease, ClientId client,
                                             Phase phase = Phase::allocated) {
  std::uint64_t word = ticket.state.load(acquire);  // pairs with make_free
  const TicketState state = TicketState::unpack(word);
  if (state.phase != Phase::free || ticket.lease.load(relaxed) != lease) return std::nullopt;
  const TicketState mine{state.generation + 1, phase, client};
  if (!ticket.state.compare_exchange_strong(word, mine.pack())) return std::nullopt;
  return mine.generation;
}

/// By the holder, or by the daemon once the holder is dead. Sequentially consistent, because the caller goes
/// on to read who waits for memory.
inline void make_free(Ticket& ticket, std::uint64_t generation) {
  ticket.state.store(TicketState{generation, Phase::free, 0}.pack());
}

/// By the daemon, in a race with allocate.
inline bool revoke(Ticket& ticket) {
  std::uint64_t word = ticket.state.load(acquire);  // pairs with make_free
  const TicketState state = TicketState::unpack(word);
  return state.phase == Phase::free &&
         ticket.state.compare_exchange_strong(word, TicketState{state.generation, Phase::unleased, 0}.pack());
}

}  // namespace shmbroker::proto
