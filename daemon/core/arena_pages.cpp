// The part of Arena that returns unused pages to the kernel.
#include <algorithm>

#include "core/arena.hpp"
#include "proto/tickets.hpp"

namespace shmbroker::core {
namespace {

/// The kernel frees about 8 GiB a second, so these keep a turn near 2 ms.
constexpr std::uint64_t shedding_step = std::uint64_t{16} << 20U;
constexpr std::size_t extents_per_step = 256;

}  // namespace

void Arena::pin() {
  for (const Extent extent : payload_.free().extents()) payload_.add_pages(extent);
  save_pages();
  store_.commit();
  publish();
}

std::uint64_t Arena::spare_bytes() const {
  return (is_pinned_ ? 0 : payload_.spare().total()) + tickets_.spare().total();
}

std::uint64_t Arena::gain_from(const Usage& usage) const {
  const LeaseRecord& lease = store_.leases.at(usage.lease);
  if (reserve_around(lease) != nobody) return 0;
  return (is_pinned_ ? 0 : usage.yield) + (usage.is_idle ? lease.slots * sizeof(proto::Ticket) : 0);
}

std::uint64_t Arena::reclaimable_bytes(const Survey& survey) const {
  std::uint64_t bytes = spare_bytes();
  for (const Usage& usage : survey) bytes += gain_from(usage);
  return bytes;
}

std::uint64_t Arena::oversize_with(std::uint64_t bytes) const {
  return std::max(payload_.committed().total() + annexed_bytes() + bytes, size_) - size_;
}

std::uint64_t Arena::give_back(std::uint64_t bytes) {
  const std::uint64_t before = charged_bytes();
  for (const Usage& usage : spare_bytes() < bytes ? survey() : Survey()) {
    if (spare_bytes() + (before - charged_bytes()) < bytes && gain_from(usage) != 0) reclaim(usage.lease);
  }
  shed(bytes);
  return before - charged_bytes();
}

std::uint64_t Arena::shed(std::uint64_t bytes) {
  bytes = std::min(proto::round_up(bytes, proto::page_size), shedding_step);
  const std::uint64_t page_size = context_.host.page_size();
  std::uint64_t done = 0;
  std::vector<Extent> tickets;
  for (std::size_t left = extents_per_step; left > 0 && done < bytes && spare_bytes() != 0; --left) {
    const bool is_payload = !is_pinned_ && payload_.spare().total() != 0;
    Space& space = is_payload ? payload_ : tickets_;
    const Extent extent = space.least_spare(bytes - done);
    is_payload ? context_.host.discard(Memory::payload, space.widen(extent, page_size))
               : tickets.push_back(extent);
    space.remove_pages(extent);
    done += extent.size;
  }
  // Those tickets will read as zero, so their generations must be on record first.
  for (const Extent extent : tickets) {
    std::uint64_t& floor = store_.edit_session().generation_floor;
    for (TicketId id = ticket_at(extent.offset); id < ticket_at(extent.end()); ++id)
      floor = std::max(floor, proto::state_of(context_.control.ticket(id)).generation);
  }
  if (!tickets.empty()) {
    const std::vector<std::uint32_t> ranges = ticket_ranges();
    store_.edit_session().ticket_limit = ranges.empty() ? 0 : ranges.back();
  }
  save_pages();
  store_.commit();
  for (const Extent part : tickets) {
    const Extent extent = tickets_.widen(part, page_size);
    context_.host.discard(Memory::control, {proto::tickets_at + (extent.offset - tickets_base), extent.size});
  }
  publish();
  return done;
}

std::vector<std::uint32_t> Arena::ticket_ranges() const {
  std::vector<std::uint32_t> ranges;
  for (const Extent extent : tickets_.committed().extents())
    ranges.insert(ranges.end(), {ticket_at(extent.offset), ticket_at(extent.end())});
  return ranges;
}

}  // namespace shmbroker::core
