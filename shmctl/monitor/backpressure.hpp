// Who holds a pipeline back. Pressure travels upstream from the slowest stage, so that stage is the last one
// with a backlog before it and none behind it.
#pragma once

#include <map>
#include <set>
#include <string>

#include <shmbroker/node.hpp>

namespace shmctl {

/// The share of all the channel's links that is in use, from 0 to 1.
double fill_of(const shmbroker::ChannelInfo& channel);

struct Bottlenecks {
  std::map<std::uint32_t, std::string> clients;  // by id, with the evidence
  std::set<std::string> unread_channels;         // they have a backlog, and no receiver
};

Bottlenecks find_bottlenecks(const shmbroker::SessionInfo& session);

}  // namespace shmctl
