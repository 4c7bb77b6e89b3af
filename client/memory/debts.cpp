#include "client/memory/debts.hpp"

#include "client/memory/local.hpp"

namespace shmbroker::detail {
namespace {

using proto::Mark;
using proto::Ticket;

/// Calls `visit(Ticket&)` for each ticket whose origin says what the message owes.
template <class Visit>
void each_owing(const Message& message, Visit visit) {
  Ticket& ticket = MessageAccess::ticket(message);
  if (is_joined_here(message))
    return proto::each_part(MessageAccess::fields(message).client->control(), ticket, visit);
  visit(ticket);
}

template <class Visit>
void each_mark_in(proto::Control control, const Ticket& bundle, Visit visit) {
  proto::each_part(control, control.ticket(proto::root_of(bundle).ticket), [&](const Ticket& part) {
    if (const auto mark = proto::mark_of(part)) visit(*mark);
  });
}

/// Before an original is released: from then on, the other pieces keep its debt open.
void pass_to_others(proto::Control control, Mark original) {
  Ticket& debt = control.ticket(original.debt);
  proto::set_terms(debt, proto::Terms::any_piece);
  if (proto::origin_of(debt) != proto::bundle) return;
  each_mark_in(control, debt, [&](Mark part) {
    if (part.is_original) proto::set_terms(control.ticket(part.debt), proto::Terms::any_piece);
  });
}

/// Ends one piece, and with it the pieces in each bundle that this ends. The bundles that wait for that make
/// a stack, through their field `order`.
class Settlement {
 public:
  explicit Settlement(Client& client) : client_(client), control_(client.control()) {}

  void run(Mark mark, PieceEnd end) {
    if (!ends_debt(mark, end)) end = PieceEnd::released;
    end_piece(mark, end);
    while (top_ < proto::max_tickets) {
      const proto::TicketId id = top_;
      top_ = control_.ticket(id).order.load(proto::relaxed);
      each_mark_in(control_, control_.ticket(id), [&](Mark part) { end_piece(part, end); });
      if (end == PieceEnd::sent) end = PieceEnd::released;  // a bundle within a bundle has no original there
      if (is_last_piece(id)) free(id);
    }
    if (freed_ != 0) client_.drop(freed_);
  }

 private:
  static bool ends_debt(Mark mark, PieceEnd end) {
    return end == PieceEnd::acknowledged || (end == PieceEnd::sent && mark.is_original);
  }

  void end_piece(Mark mark, PieceEnd end) {
    Ticket& debt = control_.ticket(mark.debt);
    if (ends_debt(mark, end)) {
      if (debt.origin.exchange(0) == proto::bundle) return push(mark.debt);
    }
    if (!is_last_piece(mark.debt)) return;
    if (debt.origin.exchange(0) != proto::bundle) return free(mark.debt);
    proto::piece_count(debt).store(1, proto::relaxed);
    push(mark.debt);
  }

  /// It keeps one count while it is on the stack.
  void push(proto::TicketId id) { control_.ticket(id).order.store(std::exchange(top_, id), proto::relaxed); }

  [[nodiscard]] bool is_last_piece(proto::TicketId id) const {
    return proto::piece_count(control_.ticket(id)).fetch_sub(1, std::memory_order_acq_rel) == 1;
  }

  void free(proto::TicketId id) {
    const proto::TicketState state = proto::state_of(control_.ticket(id));
    if (state.phase != proto::Phase::owed || state.owner != client_.id()) return;  // overwritten
    client_.release({id, state.generation});
    ++freed_;
  }

  Client& client_;
  proto::Control control_;
  proto::TicketId top_ = proto::no_ticket;
  std::uint64_t freed_ = 0;
};

void end_debts_of_ticket(const Message& message, PieceEnd end) {
  if (end != PieceEnd::acknowledged && !MessageAccess::has(message, indebted)) return;
  Client& client = *MessageAccess::fields(message).client;
  each_owing(message, [&](Ticket& ticket) {
    const auto mark = proto::mark_of(ticket);
    if (mark && mark->is_original && end == PieceEnd::released) pass_to_others(client.control(), *mark);
    if (!mark && end != PieceEnd::acknowledged) return;
    const proto::TicketState state = proto::state_of(ticket);
    if (state.phase == proto::Phase::taken)
      proto::Transition::acknowledge(ticket, state.generation, state.owner);
    ticket.origin.store(0, proto::release);
    if (mark) Settlement(client).run(*mark, end);
  });
  MessageAccess::clear(message, indebted | returnable);
}

}  // namespace

bool is_joined_here(const Message& message) {
  const Ticket& ticket = MessageAccess::ticket(message);
  const proto::TicketState state = proto::state_of(ticket);
  return proto::kind_of(ticket) == proto::Kind::head && state.phase == proto::Phase::allocated &&
         proto::is_unsent(ticket, state);
}

void end_debts(const Message& message, PieceEnd end) noexcept {
  Local* const local = MessageAccess::fields(message).local;
  if (local == nullptr) return end_debts_of_ticket(message, end);
  const auto lock = local->lock_parts();
  for (const Message& part : local->parts()) {
    if (MessageAccess::fields(part).client != nullptr) end_debts_of_ticket(part, end);
  }
}

void PiecesUnderWay::note_all(std::span<const Message> messages) {
  pieces_.clear();
  for (const Message& message : messages) {
    if (!MessageAccess::has(message, indebted)) continue;
    each_owing(message, [&](const Ticket& ticket) {
      if (const auto mark = proto::mark_of(ticket))
        pieces_.push_back({MessageAccess::fields(message).client, *mark});
    });
  }
  for (const Message& message : messages) MessageAccess::clear(message, indebted);
}

void PiecesUnderWay::end_all() noexcept {
  for (const Piece& piece : pieces_) Settlement(*piece.client).run(piece.mark, PieceEnd::sent);
  pieces_.clear();
}

}  // namespace shmbroker::detail
