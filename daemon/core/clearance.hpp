// Which leases to reclaim so that a new one fits. It changes nothing.
#pragma once

#include "core/arena.hpp"

namespace shmbroker::core {

/// A lease that does not fit, and why.
struct Demand {
  ClientId client = nobody;
  Shape shape{};
  proto::Obstacle obstacle = proto::Obstacle::none;
};

struct Clearance {
  std::vector<LeaseId> leases{};
  bool needs_annex = false;  // they leave enough bytes, but no gap that is large enough
};

/// Whether the lease takes of what the demand lacks.
bool competes(const Arena& arena, const LeaseRecord& lease, const Demand& demand);

/// Empty if all the holes of the survey would not be enough.
std::optional<Clearance> find_clearance(const Context& context, const Arena& arena, const Demand& demand,
                                        const Survey& survey);

/// If far more lies idle than a request for space needs, adds a quarter of it. Or each of the next requests
/// would cost a survey, and get a lease of one slot.
void add_surplus(const Context& context, const Arena& arena, const Demand& demand, const Survey& idle,
                 Clearance& clearance);

}  // namespace shmbroker::core
