// How a received message stays its receiver's debt after the program has made pieces of it.
//
// A piece is a share, a slice or a split part of the message, or the message itself once it has any. One more
// ticket, in the phase owed, stands for the whole. It has the channel as its origin, and each piece has a
// mark that names this ticket. The debt is a reference to the whole buffer, so it can be delivered again. Or
// it is the emptied head of a message whose parts have gone their own ways, and then it can only be counted.
//
// After a death the daemon calls a debt in only if it finds a piece that names it. So the one write that
// sends or releases the last piece also ends the debt, and the count of pieces only says when to free the
// ticket.
//
// A joined message needs no debt of its own, since the daemon looks at its parts. Once it is shared, nobody
// holds its head. A debt of the origin `bundle` then stands for whatever its parts owe.
#pragma once

#include "proto/sharing.hpp"

namespace shmbroker::proto {

constexpr std::uint32_t bundle = serial_limit;

/// The origin of a piece.
struct Mark {
  static constexpr std::uint32_t of_original = 0xfe000000;
  static constexpr std::uint32_t of_other = 0xff000000;

  TicketId debt = 0;
  bool is_original = false;  // the message that was received or joined, as opposed to a piece made of it

  [[nodiscard]] constexpr std::uint32_t pack() const { return (is_original ? of_original : of_other) | debt; }
  static constexpr std::optional<Mark> unpack(std::uint32_t origin) {
    if (origin < of_original) return std::nullopt;
    return Mark{origin % max_tickets, origin < of_other};
  }
};

inline std::optional<Mark> mark_of(const Ticket& ticket) { return Mark::unpack(origin_of(ticket)); }
inline bool is_channel(std::uint32_t origin) { return origin != 0 && origin < serial_limit; }

/// What keeps a debt open.
enum class Terms : std::uint32_t {
  original,   // the original piece alone, so that sending it on ends the debt
  any_piece,  // once the original has been released
  always,     // while its pieces are being made
};

inline Terms terms_of(const Ticket& debt) { return static_cast<Terms>(debt.since.load(relaxed)); }
inline void set_terms(Ticket& debt, Terms terms) {
  debt.since.store(static_cast<std::uint32_t>(terms));  // ahead of the release of a piece
}
inline Word32& piece_count(Ticket& debt) { return debt.sequence; }

inline bool is_kept_open_by(const Ticket& debt, Mark mark) {
  return mark.is_original || terms_of(debt) != Terms::original;
}

inline void make_debt(Control control, Handle debt, Terms terms, std::uint32_t pieces, ClientId client) {
  Ticket& ticket = control.ticket(debt.ticket);
  piece_count(ticket).store(pieces, relaxed);
  set_terms(ticket, terms);
  Transition::owe(ticket, debt.generation, client);
  crash_point("debt.made");
}

/// Makes the pending `blank` the debt for a received reference, and that its original piece.
inline void open_debt(Control control, TicketId received, Handle blank, ClientId client) {
  Ticket& original = control.ticket(received);
  Ticket& debt = control.ticket(blank.ticket);
  copy_send_order(original, debt);
  add_reference(control, root_of(original), blank, {address_of(original), extras_of(original)}, client);
  debt.origin.store(origin_of(original), relaxed);  // an allocated ticket's origin means nothing
  make_debt(control, blank, Terms::original, 1, client);
  original.origin.store(Mark{blank.ticket, true}.pack(), release);
}

/// As make_root, for a joined message that owes parts. The pending `debt` becomes their bundle. Until the
/// head is a root, the daemon frees both new tickets and looks at the head as before.
inline void open_bundle(Control control, Handle head, Handle blank, Handle debt, ClientId client) {
  View view = view_of(control.ticket(head.ticket));
  view.origin = bundle;
  describe_reference(control.ticket(debt.ticket), head, view);
  make_debt(control, debt, Terms::original, 1, client);
  view.origin = Mark{debt.ticket, true}.pack();
  make_root(control, head, blank, client, view, 2);
}

/// Makes a received head the debt for its parts, which the caller goes on to detach with the returned origin.
/// It then sets the terms to any_piece.
inline std::uint32_t open_debt_for_parts(Control control, Handle head, ClientId client) {
  Ticket& ticket = control.ticket(head.ticket);
  Extras extras = extras_of(ticket);
  extras.redeliveries = UINT16_MAX;  // it will not be whole again
  ticket.extras.store(extras.pack(), relaxed);
  make_debt(control, head, Terms::always, part_count(ticket), client);
  return Mark{head.ticket}.pack();
}

}  // namespace shmbroker::proto
