// What the tickets of a lease say of its use. Its client goes on meanwhile, so that is an estimate, unless
// nothing can be allocated from the lease any more.
#pragma once

#include <functional>
#include <vector>

#include "core/records.hpp"

namespace shmbroker::core {

struct Usage {
  LeaseId lease = 0;
  bool is_idle = true;
  std::uint64_t live = 0;         // bytes of messages
  std::uint64_t footprint = 0;    // bytes of their slots and tickets
  std::uint64_t generations = 0;  // their sum, which changes with each allocation
  std::vector<Extent> holes{};    // the whole pages that no message touches
  std::uint64_t yield = 0;        // their bytes
};

/// Says of a ticket in use that it may be taken for free.
using Passing = std::function<bool(TicketId)>;

Usage measure(proto::Control control, LeaseId id, const LeaseRecord& lease, const Passing& is_passing = {});

/// What the lease has of its segment, in order.
std::vector<Extent> pieces_of(const LeaseRecord& lease);
std::uint64_t total_of(const std::vector<Extent>& extents);
/// For two lists in order.
std::vector<Extent> without(const std::vector<Extent>& extents, const std::vector<Extent>& removed);

}  // namespace shmbroker::core
