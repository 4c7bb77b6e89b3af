#include "core/shedding.hpp"

#include "proto/sharing.hpp"

namespace shmbroker::core {
namespace {

using proto::Kind;

/// Whether `is_needed` holds for a buffer that the message keeps. Past `allowance` tickets, it is assumed.
template <class Test>
bool keeps(proto::Control control, TicketId message, const Test& is_needed, int& allowance) {
  const proto::Ticket& buffer = control.ticket(proto::buffer_of(control, message));
  if (--allowance < 0) return true;
  if (proto::kind_of(buffer) != Kind::head) return is_needed(buffer);
  TicketId part = proto::first_part(buffer);
  for (std::uint32_t left = proto::part_count(buffer); left > 0;
       --left, part = proto::next_part(control.ticket(part))) {
    if (keeps(control, part, is_needed, allowance)) return true;
  }
  return false;
}

template <class Test>
bool shed(const Context& context, const Links& links, std::uint32_t most, const Test& is_needed) {
  return links.shed(most, [&](TicketId message) {
    int allowance = 256;
    return keeps(context.control, message, is_needed, allowance);
  });
}

}  // namespace

bool shed_for_allocation(const Context& context, const Arena& arena, const Links& links, ClientId client) {
  return shed(context, links, proto::max_backlog, [&](const proto::Ticket& buffer) {
    const LeaseRecord* lease = arena.lease_of(static_cast<TicketId>(&buffer - &context.control.ticket(0)));
    return proto::kind_of(buffer) == Kind::slot && lease != nullptr &&
           (client == nobody || lease->client == client);
  });
}

void shed_for_regions(const Context& context, const Links& links) {
  for (const auto& [id, memory] : context.store.memories) {
    if (!memory.creator) continue;
    proto::Word32& starved = context.control.endpoint(*memory.creator).starved;
    if (starved.load() == 0 || starved.exchange(0) == 0) continue;
    shed(context, links, 1, [region = id](const proto::Ticket& buffer) {
      return proto::Address::Memory::get(proto::address_of(buffer)) == region;
    });
  }
}

}  // namespace shmbroker::core
