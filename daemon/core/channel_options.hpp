#pragma once

#include "core/records.hpp"
#include "proto/messages.hpp"

namespace shmbroker::core {

/// The channel as it will be once `request` is granted. `existing` is null for a new one.
/// Throws proto::Refusal for an option that is out of range or conflicts.
ChannelRecord apply_options(const ChannelRecord* existing, const proto::Open& request);
/// Fills in the options that belong to the endpoint. `has_old_sender` includes the endpoint itself. Throws
/// proto::Refusal.
void apply_options(EndpointRecord& endpoint, const ChannelRecord& channel, const proto::Open& request,
                   bool has_old_sender);

}  // namespace shmbroker::core
