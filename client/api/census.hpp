#pragma once

#include <shmbroker/node.hpp>

#include "proto/layout.hpp"
#include "proto/messages.hpp"

namespace shmbroker::detail {

/// Joins the daemon's description of a session with a count of its tickets. It writes nothing to `control`.
SessionInfo take_census(const proto::Description& description, proto::Control control);

}  // namespace shmbroker::detail
