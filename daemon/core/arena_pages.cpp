// The part of Arena that returns unused pages to the kernel.
#include <algorithm>
#include <ranges>

#include "core/arena.hpp"
#include "proto/tickets.hpp"

namespace shmbroker::core {
namespace {

/// The kernel frees about 8 GiB a second, so this keeps a turn near 2 ms.
constexpr std::uint64_t give_back_step = std::uint64_t{16} << 20U;

}  // namespace

std::uint64_t Arena::spare_bytes() const {
  std::uint64_t spare = 0;
  for (const Extent extent : obtainable(nobody).extents())
    spare += is_pinned_ ? 0 : committed_.overlap(extent);
  TicketId needed = 0;
  for (const auto& [id, lease] : store_.leases) {
    if (reserve_around(lease) != nobody || !is_idle(id))
      needed = std::max(needed, lease.first_ticket + lease.slots);
  }
  return spare + std::uint64_t{store_.session().ticket_limit - needed} * sizeof(proto::Ticket);
}

std::uint64_t Arena::give_back(std::uint64_t bytes) {
  bytes = std::min(proto::round_up(bytes, proto::page_size), give_back_step);
  const auto unused = [&] { return is_pinned_ ? 0 : committed_.total() - (size_ - unleased_.total()); };
  for (auto next = store_.leases.begin(); next != store_.leases.end() && unused() < bytes;) {
    const auto& [id, lease] = *next++;
    if (reserve_around(lease) == nobody && is_idle(id)) revoke(id);
  }

  if (is_pinned_) return give_back_tickets();

  // From the top, because new leases come from the bottom of a hole.
  std::uint64_t given = 0;
  const std::vector<Extent> holes = unleased_.extents();
  for (const Extent hole : holes | std::views::reverse) {
    const std::vector<Extent> parts = committed_.within(hole);
    for (const Extent part : parts | std::views::reverse) {
      const std::uint64_t size = std::min(part.size, bytes - given);
      if (size == 0) break;
      context_.host.discard(Memory::payload, {part.end() - size, size});
      committed_.remove({part.end() - size, size});
      given += size;
    }
  }
  if (given == 0) return give_back_tickets();
  store_.pages.edit(0).committed = committed_.extents();
  store_.commit();
  publish();
  return given;
}

/// Lowers the ticket limit by a step, as far as no lease lies above it.
std::uint64_t Arena::give_back_tickets() {
  const std::uint64_t limit = store_.session().ticket_limit;
  const std::vector<Extent> tail = free_tickets_.within({0, limit});
  if (tail.empty() || tail.back().end() != limit) return 0;
  const std::uint64_t count = std::min(tail.back().size, give_back_step / sizeof(proto::Ticket));
  SessionRecord& session = store_.edit_session();
  session.ticket_limit = static_cast<TicketId>(limit - count);
  for (TicketId id = session.ticket_limit; id < limit; ++id) {
    session.generation_floor =
        std::max(session.generation_floor, proto::state_of(context_.control.ticket(id)).generation);
  }
  store_.commit();
  context_.host.discard(Memory::control, {proto::tickets_at + session.ticket_limit * sizeof(proto::Ticket),
                                          count * sizeof(proto::Ticket)});
  publish();
  return count * sizeof(proto::Ticket);
}

}  // namespace shmbroker::core
