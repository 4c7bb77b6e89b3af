#pragma once

#include "core/records.hpp"
#include "proto/messages.hpp"

namespace shmbroker::core {

/// The channel as it will be once `request` is granted. `existing` is null for a new one.
/// Throws proto::Refusal for an option that is out of range or conflicts.
ChannelRecord apply_options(const ChannelRecord* existing, const proto::Open& request);

}  // namespace shmbroker::core
