// Who holds a pipeline back. Pressure travels upstream from the slowest stage, so that stage is the last one
// with a backlog before it and none behind it.
#pragma once

#include <map>
#include <set>
#include <string>

#include <shmbroker/node.hpp>

namespace shmctl {

/// What is queued on a channel and can make a sender wait. On a broadcast that is the queue of the fullest
/// lossless receiver, and elsewhere all of it.
struct Depth {
  double fill = 0;  // the share of the room, from 0 to 1
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
  std::chrono::duration<double> oldest{};
};

/// By channel.
std::map<std::string, Depth> depths_of(const shmbroker::SessionInfo& session);

struct Bottlenecks {
  std::map<std::uint32_t, std::string> clients;  // by id, with the evidence
  std::set<std::string> unread_channels;         // they have a backlog, and no receiver
};

Bottlenecks find_bottlenecks(const shmbroker::SessionInfo& session);

}  // namespace shmctl
