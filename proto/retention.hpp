// How a broadcast keeps its last messages for receivers that come later.
//
// Each sender has a keeper: a link that nobody reads, with a reference to each of its last messages. A new
// receiver makes references of its own to those, and gets all later messages on its link. The link's Start
// word says where the one ends and the other begins, and whichever end comes first sets it.
//
// A message may be under way while the receiver comes. So the sender writes to its keeper, fences, and then
// looks for new links, while the daemon offers the link before the receiver reads the keeper. Either the
// receiver finds the message, or the sender finds the link.
#pragma once

#include "proto/journal.hpp"
#include "proto/sharing.hpp"

namespace shmbroker::proto {

/// A keeper has one place more than it retains, so that the new message is in before the oldest goes.
constexpr std::uint32_t keeper_capacity(std::uint32_t retain) { return retain + 1; }

/// The place in the keeper of the first message that goes on the link: `head`, unless the other end was
/// first. Empty if the link is gone.
inline std::optional<std::uint64_t> agree_on_start(LinkSlot& link, std::uint32_t serial, std::uint64_t head) {
  std::uint64_t word = Start{serial}.pack();
  if (link.start.compare_exchange_strong(word, Start{serial, true, head}.pack())) return head;
  const Start start = Start::unpack(word);
  if (start.link_serial != serial) return std::nullopt;
  const std::uint64_t lead = Start::Place::get(start.place - head);
  return lead <= Start::Place::mask / 2 ? head + lead : head + lead - (Start::Place::mask + 1);
}

/// Passes a reference on to the caller's keeper, and takes back the one that is now too old, for the caller
/// to release. It ends with a fence.
inline std::optional<Handle> retain(JournalWriter& keeper, Handle reference, Extras extras, ClientId client) {
  const Journal& journal = keeper.journal();
  const Control control = journal.control();
  const std::uint64_t order = control.header().retained.fetch_add(1);
  // refer_to_retained must not mistake a later buffer with the same ticket for this one.
  control.ticket(root_of(control.ticket(reference.ticket)).ticket)
      .shares.fetch_add(Shares::step * ((order + 1) * 0x9e3779b97f4a7c15U >> 26U));
  keeper.publish(reference, extras, order, {control.header().clock.load(relaxed)});
  fence();
  if (keeper.head() < journal.capacity()) return std::nullopt;
  const auto oldest = journal.waiting_at(keeper.head() - journal.capacity());
  return oldest && journal.evict(*oldest, client) ? oldest : std::nullopt;
}

/// A message in a keeper, as it was seen.
struct Retained {
  Journal keeper;
  Handle handle;
  std::uint64_t order = 0;  // among all of the session
};

inline std::optional<Retained> retained_at(const Journal& keeper, std::uint64_t place) {
  const auto handle = keeper.waiting_at(place);
  if (!handle) return std::nullopt;
  const Ticket& ticket = keeper.control().ticket(handle->ticket);
  if (journal_place(ticket) != static_cast<std::uint32_t>(place)) return std::nullopt;
  return Retained{keeper, *handle, ticket.shares.load(relaxed)};
}

/// Makes the pending `blank` one more reference to a retained message, which the caller does not hold. False,
/// with `blank` as it was, if the message has left the keeper.
inline bool refer_to_retained(const Retained& message, Handle blank, ClientId client) {
  const Control control = message.keeper.control();
  const Ticket& kept = control.ticket(message.handle.ticket);
  Ticket& reference = control.ticket(blank.ticket);
  const Handle root = root_of(kept);
  const View view{address_of(kept), extras_of(kept)};
  fence();
  if (!message.keeper.is_waiting(message.handle)) return false;
  describe_reference(reference, root, view);
  fence();  // so that a search for the references of a suspect root finds this one, or the keeper's
  crash_point("share.named");
  // While the keeper's reference counts, the root cannot end. It cannot stop counting without a change of the
  // word.
  Word64& shares = control.ticket(root.ticket).shares;
  for (std::uint64_t seen = shares.load(); message.keeper.is_waiting(message.handle);) {
    if (!shares.compare_exchange_strong(seen, seen + Shares::step + 1)) continue;
    crash_point("share.counted");
    Transition::complete(reference, blank.generation, client);
    return true;
  }
  set_kind(reference, Kind::blank);
  return false;
}

}  // namespace shmbroker::proto
