#include "core/debts.hpp"

namespace shmbroker::core {

Debts::Verdict Debts::decide() {
  Verdict verdict;
  std::vector<TicketId> kept_open;
  const auto follow_mark = [&](const proto::Ticket& piece) {
    const auto mark = proto::mark_of(piece);
    if (mark && proto::is_kept_open_by(control_.ticket(mark->debt), *mark)) kept_open.push_back(mark->debt);
  };
  for (const TicketId id : pieces_) follow_mark(control_.ticket(id));
  for (const TicketId id : debts_) {
    if (proto::terms_of(control_.ticket(id)) == proto::Terms::always) kept_open.push_back(id);
  }

  // No ticket is a part twice, so this bounds the work on lists that a client has overwritten.
  std::size_t parts_left = proto::max_tickets;
  while (!kept_open.empty()) {
    const TicketId id = kept_open.back();
    kept_open.pop_back();
    if (debts_.erase(id) == 0) continue;
    const proto::Ticket& debt = control_.ticket(id);
    (proto::is_channel(proto::origin_of(debt)) ? verdict.open : verdict.spent).push_back(id);
    if (proto::origin_of(debt) != proto::bundle) continue;
    proto::each_part(control_, control_.ticket(proto::root_of(debt).ticket), [&](const proto::Ticket& part) {
      if (parts_left-- == 0) throw Corruption("a list of parts has no end");
      follow_mark(part);
      if (const std::uint32_t origin = proto::origin_of(part); proto::is_channel(origin))
        ++verdict.bundled[{proto::state_of(debt).owner, origin}];
    });
  }
  for (std::set<TicketId>* rest : {&debts_, &pieces_}) {
    verdict.spent.insert(verdict.spent.end(), rest->begin(), rest->end());
    rest->clear();
  }
  return verdict;
}

}  // namespace shmbroker::core
