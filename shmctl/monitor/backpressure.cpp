#include "monitor/backpressure.hpp"

#include <algorithm>

#include <shmbroker/text.hpp>

namespace shmctl {
namespace {

using namespace shmbroker;

/// Below 1, since a look may come between a receive and the send that fills the gap.
constexpr double nearly_full = 0.75;

double fill(std::uint64_t queued, std::uint64_t capacity, std::uint64_t links) {
  return std::min(
      static_cast<double>(queued) / static_cast<double>(std::max<std::uint64_t>(capacity * links, 1)), 1.0);
}

std::uint64_t at_least_one(std::uint64_t count) { return std::max<std::uint64_t>(count, 1); }

bool is_for_memory(WaitReason reason) {
  return reason == WaitReason::memory || reason == WaitReason::cap || reason == WaitReason::quota;
}

/// The channels that make a sender wait, each with what shows it.
std::map<std::string, std::string> find_backlogs(const SessionInfo& session, bool short_of_memory) {
  std::set<std::string> blocking;
  for (const WaiterInfo& waiter : session.waiters) {
    if (waiter.reason == WaitReason::room || waiter.reason == WaitReason::receivers)
      blocking.insert(waiter.channel);
  }
  std::set<std::string> watched;  // their queues may be full of what nobody waits for
  for (const EndpointInfo& endpoint : session.endpoints) {
    if (endpoint.is_lossy) watched.insert(endpoint.channel);
  }
  std::map<std::string, std::string> backlogs;
  for (const ChannelInfo& channel : session.channels) {
    if (blocking.contains(channel.name) ||
        (fill_of(channel) >= nearly_full && !watched.contains(channel.name))) {
      backlogs[channel.name] = "its queue on " + quote(channel.name) + " is full";
    } else if (short_of_memory && channel.queued != 0 && channel.queued_bytes >= session.used_bytes / 4) {
      backlogs[channel.name] = "memory is short, and " + format_size(channel.queued_bytes) +
                               " is queued on " + quote(channel.name);
    }
  }
  return backlogs;
}

}  // namespace

double fill_of(const ChannelInfo& channel) {
  return fill(channel.queued, channel.capacity,
              at_least_one(channel.senders) * at_least_one(channel.receivers));
}

Bottlenecks find_bottlenecks(const SessionInfo& session) {
  const bool short_of_memory = std::ranges::any_of(session.waiters, is_for_memory, &WaiterInfo::reason);
  const std::map<std::string, std::string> backlogs = find_backlogs(session, short_of_memory);

  std::set<std::uint32_t> held_up;  // clients that are slow because of another
  std::map<std::string, std::uint64_t> longest_queue;
  for (const EndpointInfo& endpoint : session.endpoints) {
    if (!backlogs.contains(endpoint.channel) || endpoint.is_lossy) continue;
    if (endpoint.is_sender) {
      held_up.insert(endpoint.client);
    } else {
      longest_queue[endpoint.channel] = std::max(longest_queue[endpoint.channel], endpoint.queued);
    }
  }

  Bottlenecks found;
  for (const ClientInfo& client : session.clients) {
    if (short_of_memory && !held_up.contains(client.id) && client.held_bytes > session.used_bytes / 2) {
      found.clients[client.id] = "memory is short, and it holds " + format_size(client.held_bytes);
    }
  }
  for (const auto& [channel, evidence] : backlogs) {
    if (!longest_queue.contains(channel)) found.unread_channels.insert(channel);
  }
  const auto mark_receivers = [&](const std::set<std::uint32_t>& excused) {
    for (const EndpointInfo& endpoint : session.endpoints) {
      if (endpoint.is_sender || endpoint.is_lossy || !backlogs.contains(endpoint.channel) ||
          excused.contains(endpoint.client))
        continue;
      if (endpoint.queued > longest_queue[endpoint.channel] / 2)
        found.clients.try_emplace(endpoint.client, backlogs.at(endpoint.channel));
    }
  };
  // A wait for memory is an excuse, unless nobody else is to blame: then its own input has the memory.
  std::set<std::uint32_t> waiting = held_up;
  for (const WaiterInfo& waiter : session.waiters) {
    if (is_for_memory(waiter.reason)) waiting.insert(waiter.client);
  }
  mark_receivers(waiting);
  if (found.clients.empty() && found.unread_channels.empty()) mark_receivers(held_up);
  return found;
}

}  // namespace shmctl
