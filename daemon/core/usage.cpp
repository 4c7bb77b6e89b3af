#include "core/usage.hpp"

#include <numeric>

#include "proto/tickets.hpp"

namespace shmbroker::core {
namespace {

/// From the ticket's own slot to the end of its message, which may lie in a later one.
Extent bytes_of(const proto::Ticket& ticket, proto::Phase phase, const LeaseRecord& lease,
                std::uint32_t slot) {
  const std::uint64_t start = lease.extent.offset + slot * lease.slot_size;
  const std::uint64_t address = proto::address_of(ticket);
  std::uint64_t end = lease.extent.contains(address) ? address + proto::extras_of(ticket).size : start;
  if (phase == proto::Phase::pending) end = lease.extent.end();
  return {start, std::min(std::max(end, start + (lease.is_exact ? 1 : lease.slot_size)), lease.extent.end()) -
                     start};
}

void add_pages_of(Extent bytes, std::vector<Extent>& pages) {
  const std::uint64_t begin = bytes.offset / proto::page_size * proto::page_size;
  const std::uint64_t end = proto::round_up(bytes.end(), proto::page_size);
  if (pages.empty() || pages.back().end() < begin) pages.push_back({begin, 0});
  pages.back().size = std::max(pages.back().end(), end) - pages.back().offset;
}

}  // namespace

Usage measure(proto::Control control, LeaseId id, const LeaseRecord& lease, const Passing& is_passing) {
  Usage usage{.lease = id};
  std::vector<Extent> touched;
  for (std::uint32_t slot = 0; slot < lease.slots; ++slot) {
    const proto::Ticket& ticket = control.ticket(lease.first_ticket + slot);
    const proto::TicketState state = proto::state_of(ticket);
    usage.generations += state.generation;
    if (state.phase == proto::Phase::free || (is_passing && is_passing(lease.first_ticket + slot))) continue;
    usage.is_idle = false;
    usage.footprint += sizeof ticket;
    if (lease.slot_size == 0) continue;
    const Extent bytes = bytes_of(ticket, state.phase, lease, slot);
    usage.live += std::min(bytes.size, proto::extras_of(ticket).size);
    usage.footprint += bytes.size;
    add_pages_of(bytes, touched);
  }
  usage.holes = without(pieces_of(lease), touched);
  usage.yield = total_of(usage.holes);
  return usage;
}

std::vector<Extent> pieces_of(const LeaseRecord& lease) {
  if (!lease.kept) return lease.extent.size == 0 ? std::vector<Extent>() : std::vector{lease.extent};
  std::vector<Extent> pieces;
  const std::vector<std::uint64_t>& bounds = *lease.kept;
  for (std::size_t at = 1; at < bounds.size(); at += 2)
    pieces.push_back({bounds[at - 1], bounds[at] - bounds[at - 1]});
  return pieces;
}

std::uint64_t total_of(const std::vector<Extent>& extents) {
  return std::transform_reduce(extents.begin(), extents.end(), std::uint64_t{0}, std::plus(),
                               std::mem_fn(&Extent::size));
}

std::vector<Extent> without(const std::vector<Extent>& extents, const std::vector<Extent>& removed) {
  std::vector<Extent> rest;
  auto next = removed.begin();
  for (const Extent extent : extents) {
    std::uint64_t at = extent.offset;
    for (; next != removed.end() && next->offset < extent.end(); ++next) {
      if (next->offset > at) rest.push_back({at, next->offset - at});
      at = std::max(at, next->end());
      if (at > extent.end()) break;  // it may reach into the next one too
    }
    if (at < extent.end()) rest.push_back({at, extent.end() - at});
  }
  return rest;
}

}  // namespace shmbroker::core
