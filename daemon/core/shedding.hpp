// A lossy receiver must slow nobody, so what is queued for it goes when someone needs that memory.
#pragma once

#include "core/arena.hpp"
#include "core/links.hpp"

namespace shmbroker::core {

/// Drops what lies in that client's leases, or for `nobody` in any. False if there was none.
bool shed_for_allocation(const Context& context, const Arena& arena, const Links& links, ClientId client);

/// Drops each link's oldest block of each region whose creator has asked.
void shed_for_regions(const Context& context, const Links& links);

}  // namespace shmbroker::core
