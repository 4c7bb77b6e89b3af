#pragma once

#include "core/records.hpp"
#include "proto/messages.hpp"

namespace shmbroker::core {

/// The channel as it will be once `request` is granted. `existing` is null for a new one.
/// Throws proto::Refusal for an option that is out of range or conflicts.
ChannelRecord apply_options(const ChannelRecord* existing, const proto::Open& request);
/// How many messages wait for that endpoint if it is lossy, or else 0. Throws proto::Refusal.
std::uint32_t backlog_of(const ChannelRecord& channel, const proto::Open& request);

}  // namespace shmbroker::core
