// The part of a census that is about time: latencies, the ages of queued messages, and stalls.
#pragma once

#include <shmbroker/node.hpp>

#include "proto/layout.hpp"
#include "proto/messages.hpp"

namespace shmbroker::detail {

/// For a ticket that is sent on that link. Unless its entry has a Timing, only whole seconds are known, and
/// the result is the least that they allow.
std::chrono::duration<double> age_in_queue(proto::Control control, proto::LinkId link,
                                           const proto::Ticket& ticket);

/// Once `channel` has the age of its oldest message.
void add_delays(ChannelInfo& channel, const proto::ChannelFacts& facts, proto::Control control);

}  // namespace shmbroker::detail
