// The state machine of a ticket. Every change of a ticket's state is one function of this file, and nothing
// else can write that state. docs/architecture.md has the picture.
//
// Each transition is one atomic write. So a process can die between any two instructions, and the tickets
// still say who has what. "Before" and "after" below say what happens if the process that makes the
// transition dies just before or just after that write. The cleanup that they describe is the daemon's
// Reaper. When it is the daemon that dies, the next daemon scans all tickets and goes on from what it finds.
//
// A client *holds* a ticket whose phase is allocated, taken, pending or owed and whose owner is that client.
// Only the holder changes such a ticket, so a plain store is enough. A compare-and-swap is used where two
// processes may both want the ticket. The daemon holds tickets under the owner `nobody`, and may act as a
// client that it knows to be dead.
#pragma once

#include <cstdint>
#include <optional>

#include "proto/tickets.hpp"

namespace shmbroker::proto {

class Transition {
 public:
  // ---- Leases ----

  /// unleased -> free. By the daemon, for a ticket that it has just put into a new lease. The generation
  /// rises above both the old one and `floor`, so a client that still knows the old lease cannot take it.
  /// Before and after: the lease is not committed yet, so the next daemon takes the ticket for unleased.
  static void lend(Ticket& ticket, std::uint64_t floor) {
    const std::uint64_t generation = state_of(ticket).generation;
    set(ticket, {(generation > floor ? generation : floor) + 1, Phase::free, 0});
  }

  /// free -> unleased. By the daemon, which takes a lease back. False if its client has allocated the ticket.
  /// Before: nothing has changed. After: the lease is still on record, and the next daemon restores it.
  static bool revoke(Ticket& ticket) {
    const TicketState state = state_of(ticket);
    return state.phase == Phase::free && swap(ticket, state, {state.generation, Phase::unleased, 0});
  }

  /// unleased -> free. By the daemon, when another ticket of the same lease could not be revoked. It leaves a
  /// ticket in any other phase alone.
  /// Before: the next daemon restores it. After: the client may allocate it again.
  static void restore(Ticket& ticket) {
    const TicketState state = state_of(ticket);
    if (state.phase == Phase::unleased) release(ticket, state.generation);
  }

  /// free -> free, in the next generation. By the daemon, after it has cleared the ticket's lease, so that an
  /// allocation which has read that lease already fails. It leaves a ticket in any other phase alone.
  /// Before: the allocation may succeed, and the daemon then finds the ticket in use. After: none does.
  static void bar(Ticket& ticket) {
    const TicketState state = state_of(ticket);
    if (state.phase == Phase::free) swap(ticket, state, {state.generation + 1, Phase::free, 0});
  }

  // ---- Allocating ----

  /// free -> allocated, for a slot. By the client that has `lease`. Gives the new generation, or nothing if
  /// the ticket is in use or the daemon has taken it back.
  /// Before: nothing has changed. After: the slot is freed, and nothing is counted.
  static std::optional<std::uint64_t> allocate(Ticket& ticket, std::uint32_t lease, ClientId client) {
    return take_free(ticket, lease, client, Phase::allocated);
  }

  /// free -> pending, for a bare ticket that will become a reference, a head or a block, and for the first
  /// slot of a span, whose size the daemon cannot know yet. Otherwise as allocate.
  static std::optional<std::uint64_t> take_blank(Ticket& ticket, std::uint32_t lease, ClientId client) {
    return take_free(ticket, lease, client, Phase::pending);
  }

  /// pending -> allocated, or taken if the ticket has an origin. By the holder, once it has made the bare
  /// ticket a reference, a head or a block, or has written the size of a span.
  /// Before: the ticket is freed. A block is not reported, and a reference's root becomes suspect.
  /// After: it is a message like any other. A reference whose root is not shared yet is just freed.
  static void complete(Ticket& ticket, std::uint64_t generation, ClientId holder) {
    set(ticket, {generation, phase_for_holding(ticket), holder});
  }

  // ---- Sending and receiving ----

  /// allocated or taken -> sent. By the holder, or by the daemon when it redelivers. `generation` is one more
  /// than the holder had. This does not commit the send: the stamp of the journal entry does, afterwards.
  /// Before, and after it until the stamp: the message is still the sender's. It is freed, and counted as
  /// lost or redelivered if the sender had received it. After the stamp: it is delivered.
  static void mark_sent(Ticket& ticket, std::uint64_t generation, LinkId link) {
    set(ticket, {generation, Phase::sent, link});
  }

  /// sent -> taken. By the one receiver of a lossless link, which has seen that the ticket waits there.
  /// Before: the message stays queued, for another receiver or the next.
  /// After: it is counted as lost, or redelivered.
  static void claim(Ticket& ticket, std::uint64_t generation, ClientId receiver) {
    set(ticket, {generation, Phase::taken, receiver});
  }

  /// sent -> claimed. By a receiver that balances, ahead of claim. False if another was first. The ticket
  /// names the endpoint, whose slot has what the daemon needs to make that claim in its place.
  /// Before: the message stays queued. After: as after claim.
  static bool win(Ticket& ticket, std::uint64_t generation, LinkId link, EndpointId receiver) {
    return swap(ticket, {generation, Phase::sent, link}, {generation, Phase::claimed, receiver});
  }

  /// sent -> allocated. By the receiver of a lossy link. False if the message was evicted first.
  /// Before and after: it is released, and not counted, since a lossy receiver is owed nothing.
  static bool claim_lossy(Ticket& ticket, std::uint64_t generation, LinkId link, ClientId receiver) {
    return swap(ticket, {generation, Phase::sent, link}, {generation, Phase::allocated, receiver});
  }

  /// sent -> allocated, or pending for a head. By the sender of a lossy link that needs the place or the
  /// memory, or by the daemon for a message that nobody will receive. False if someone else took it first.
  /// Before: the message stays queued. After: it is released.
  static bool evict(Ticket& ticket, std::uint64_t generation, LinkId link, ClientId evictor) {
    return seize(ticket, {generation, Phase::sent, link}, evictor);
  }

  /// taken -> allocated. By the holder, when the program is done with a message that it keeps.
  /// Before: it is counted as lost, or redelivered. After: it is freed, and nothing is counted.
  static void acknowledge(Ticket& ticket, std::uint64_t generation, ClientId holder) {
    set(ticket, {generation, Phase::allocated, holder});
  }

  // ---- Debts ----

  /// allocated, taken or pending -> owed. By the holder, which makes a new reference, or a received head that
  /// it is about to split, into a debt.
  /// Before: the ticket is what it was. After: it is called in if its terms say so, and freed if not.
  static void owe(Ticket& ticket, std::uint64_t generation, ClientId holder) {
    set(ticket, {generation, Phase::owed, holder});
  }

  /// owed -> taken. By the daemon, for a dead client's debt that is still open. From here on the ticket is
  /// the received message.
  /// Before: the pieces are still there, so the next daemon decides the same. After: it finds it taken.
  static void call_in(Ticket& ticket, TicketState seen) {
    set(ticket, {seen.generation, Phase::taken, seen.owner});
  }

  // ---- Replying ----

  /// allocated or taken -> mailed. By the server that holds the reply. `generation` is one more than it had.
  /// This does not commit the reply: naming the ticket in the requester's Call word does, afterwards.
  /// Before, and after it until that word names it: the requester gets peer_lost. The reply is freed, and
  /// counted as lost if the server had received it. From then on: it is delivered.
  static void mail(Ticket& ticket, std::uint64_t generation, ClientId server) {
    set(ticket, {generation, Phase::mailed, server});
  }

  /// mailed -> allocated. By that server, when the call turns out to be over.
  /// Before and after: the reply is freed.
  static void recall(Ticket& ticket, std::uint64_t generation, ClientId server) {
    set(ticket, {generation, Phase::allocated, server});
  }

  /// mailed -> taken. By the requester whose Call word names the ticket.
  /// Before: the reply is freed with the requester's endpoint. After: it is counted as lost.
  static void take_reply(Ticket& ticket, std::uint64_t generation, ClientId requester) {
    set(ticket, {generation, Phase::taken, requester});
  }

  // ---- Sharing ----

  /// allocated or taken -> shared. By the holder, once the first reference is complete. From here on nobody
  /// holds the ticket: it is the root that references name.
  /// Before: the ticket is the message. After: its first reference is.
  static void become_root(Ticket& ticket, std::uint64_t generation) {
    set(ticket, {generation, Phase::shared, 0});
  }

  /// shared -> allocated, or pending for a head. By the client that lowered the count of references to zero,
  /// or by the daemon when no ticket names a suspect root. False if the other was first.
  /// Before: the client's reference is still pending, so the root becomes suspect. After: it is released.
  static bool take_root(Ticket& ticket, std::uint64_t generation, ClientId taker) {
    return seize(ticket, {generation, Phase::shared, 0}, taker);
  }

  // ---- Multipart messages ----

  /// allocated or taken -> part. By the holder of the ticket and of a head, which names it as moving.
  /// Before: it is a message of its own. After: it is found through the head. Either way, a part that had
  /// been received is counted as lost, or redelivered, unless the head has been sent.
  static void become_part(Ticket& ticket, std::uint64_t generation) {
    set(ticket, {generation, Phase::part, 0});
  }

  /// part -> allocated, or taken if the ticket has an origin. By the holder of the head, which names it as
  /// moving.
  /// Before: it is found through the head. After: it is a message of its own.
  static void leave_head(Ticket& ticket, std::uint64_t generation, ClientId holder) {
    set(ticket, {generation, phase_for_holding(ticket), holder});
  }

  // ---- Releasing ----

  /// allocated, taken or owed -> pending. By the holder, before it takes the parts off a head, or lowers the
  /// count of a reference's root.
  /// Before: a received message is counted as lost, or redelivered. After: it is not. The daemon finishes
  /// taking a head apart, and marks a reference's root as suspect.
  static void dismantle(Ticket& ticket, std::uint64_t generation, ClientId holder) {
    set(ticket, {generation, Phase::pending, holder});
  }

  /// Any phase but shared and part -> free. By the holder, or by the daemon for a ticket that no live process
  /// can change. It is sequentially consistent, because the caller goes on to read who waits for memory.
  /// Before: a received message is counted as lost, or redelivered. After: nothing is left to do but to wake
  /// those who wait, which the daemon does after every death.
  static void release(Ticket& ticket, std::uint64_t generation) {
    ticket.state.word_.store(TicketState{generation, Phase::free, 0}.pack());
  }

  /// As release, for a slot among many. The holder makes one fence after all of them. It may be a part that
  /// its pending head names as moving.
  static void release_unfenced(Ticket& ticket, std::uint64_t generation) {
    set(ticket, {generation, Phase::free, 0});
  }

  /// allocated or taken -> returned. By the holder of a region's block, in place of release.
  /// Before: as for release. After: the daemon sets the bit that tells the region's creator.
  static void return_block(Ticket& ticket, std::uint64_t generation) {
    set(ticket, {generation, Phase::returned, 0});
  }

  /// returned -> free. By the region's creator as it polls, or by the daemon when the region ends.
  /// Before: the next creator is told of the block. After: no creator is told again.
  static void collect_block(Ticket& ticket, std::uint64_t generation) {
    set(ticket, {generation, Phase::free, 0});
  }

  /// Any held phase, mailed or sent -> allocated by nobody, or pending for a head. By the daemon,
  /// for a ticket that no live process can change and whose release takes several steps.
  /// Before: the next daemon finds it as it was. After: the next daemon goes on releasing it.
  static void inherit(Ticket& ticket, std::uint64_t generation) {
    set(ticket, {generation, phase_for_release(ticket), nobody});
  }

 private:
  static void set(Ticket& ticket, TicketState state) {
    ticket.state.word_.store(state.pack(), proto::release);  // pairs with the acquire in state_of
  }

  static bool swap(Ticket& ticket, TicketState from, TicketState to) {
    std::uint64_t word = from.pack();
    return ticket.state.word_.compare_exchange_strong(word, to.pack());
  }

  static Phase phase_for_holding(const Ticket& ticket) {
    return origin_of(ticket) != 0 ? Phase::taken : Phase::allocated;
  }

  /// A head is taken from others only to be taken apart.
  static Phase phase_for_release(const Ticket& ticket) {
    return kind_of(ticket) == Kind::head ? Phase::pending : Phase::allocated;
  }

  static bool seize(Ticket& ticket, TicketState seen, ClientId owner) {
    return swap(ticket, seen, {seen.generation, phase_for_release(ticket), owner});
  }

  /// The daemon raises the generation before it puts a ticket in another lease. So the swap succeeds only if
  /// the lease that was read before it still holds.
  static std::optional<std::uint64_t> take_free(Ticket& ticket, std::uint32_t lease, ClientId client,
                                                Phase phase) {
    std::uint64_t word = ticket.state.load(acquire);  // pairs with release and lend
    const TicketState state = TicketState::unpack(word);
    if (state.phase != Phase::free || ticket.lease.load(relaxed) != lease) return std::nullopt;
    const TicketState mine{state.generation + 1, phase, client};
    if (!ticket.state.word_.compare_exchange_strong(word, mine.pack())) return std::nullopt;
    return mine.generation;
  }
};

}  // namespace shmbroker::proto
