#include "core/sweeper.hpp"

#include "proto/sharing.hpp"

namespace shmbroker::core {
namespace {

using proto::Kind;
using proto::Phase;

constexpr std::size_t tickets_per_sweep = 16384;

}  // namespace

void Sweeper::discard(TicketId id) {
  proto::Ticket& ticket = context_.control.ticket(id);
  const proto::TicketState state = proto::state_of(ticket);
  const Kind kind = proto::kind_of(ticket);
  if (kind == Kind::slot || (state.phase == Phase::pending && kind != Kind::head)) {
    if (const proto::Handle root = proto::root_of(ticket);
        kind == Kind::reference && proto::is_shared(context_.control, root)) {
      context_.control.ticket(root.ticket).shares.fetch_or(proto::Shares::suspect);
      proto::crash_point("sweep.suspected");
      note_suspect(root);
    }
    wake(ticket.endpoint.load(proto::relaxed));
    proto::Transition::release(ticket, state.generation);
    return proto::crash_point("sweep.freed");
  }
  proto::Transition::inherit(ticket, state.generation);
  proto::crash_point("sweep.held");
  hold(id);
}

void Sweeper::step() {
  if (!cursor_) begin_search();
  if (cursor_) search();
  for (std::size_t done = 0; done < tickets_per_sweep && !held_.empty(); ++done) {
    const TicketId id = held_.back();
    held_.pop_back();
    // A scan may have listed it a second time.
    const proto::TicketState state = proto::state_of(context_.control.ticket(id));
    if (state.owner == nobody && (state.phase == Phase::allocated || state.phase == Phase::pending))
      proto::let_go(context_.control, {id, state.generation}, nobody, *this);
  }
  if (!cursor_) begin_search();  // those may have been witnesses
  for (const EndpointId id : std::exchange(waiters_, {})) {
    if (context_.store.endpoints.find(id) != nullptr) context_.wake(id);
  }
}

void Sweeper::begin_search() {
  std::erase_if(suspects_, [&](const auto& entry) {
    return !proto::is_shared(context_.control, proto::Handle::unpack(entry.first));
  });
  for (auto& [root, suspect] : suspects_) {
    if (suspect.witness && root_named_by(*suspect.witness) == root) continue;
    suspect = {std::nullopt, context_.control.ticket(proto::Handle::unpack(root).ticket).shares.load()};
    cursor_ = 0;
  }
}

void Sweeper::search() {
  const auto& leases = context_.store.leases;
  auto next = leases.from(cursor_.value_or(0));
  for (std::size_t seen = 0; next != leases.end() && seen < tickets_per_sweep; ++next, ++seen) {
    const LeaseRecord& lease = next->second;
    for (TicketId id = lease.first_ticket; lease.slot_size == 0 && id < lease.first_ticket + lease.slots;
         ++id, ++seen) {
      const auto root = root_named_by(id);
      if (const auto suspect = root ? suspects_.find(*root) : suspects_.end(); suspect != suspects_.end())
        suspect->second.witness = id;
    }
  }
  if (next == leases.end()) return end_search();
  cursor_ = next->first;
}

/// A reference may have moved behind the search, but only by changing the count on its way. A witness may
/// have gone since, so another search starts at once where one is needed.
void Sweeper::end_search() {
  cursor_.reset();
  for (auto& [word, suspect] : suspects_) {
    const auto root = proto::Handle::unpack(word);
    proto::Ticket& ticket = context_.control.ticket(root.ticket);
    if (!suspect.witness && suspect.shares == ticket.shares.load() &&
        proto::Transition::take_root(ticket, root.generation, nobody)) {
      proto::crash_point("sweep.seized");
      hold(root.ticket);
    }
    suspect.shares.reset();
  }
  begin_search();
}

std::optional<std::uint64_t> Sweeper::root_named_by(TicketId id) const {
  const proto::Ticket& ticket = context_.control.ticket(id);
  const Phase phase =
      proto::TicketState::unpack(ticket.state.load()).phase;  // pairs with the release in let_go
  if (phase == Phase::free || phase == Phase::unleased || proto::kind_of(ticket) != Kind::reference)
    return std::nullopt;
  return proto::root_of(ticket).pack();
}

}  // namespace shmbroker::core
