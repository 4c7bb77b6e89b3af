#include "monitor/backpressure.hpp"

#include <algorithm>

#include <shmbroker/text.hpp>

#include "monitor/sample.hpp"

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

/// Durations come in whole seconds, so this one is the first to prove a wait of any length.
constexpr std::chrono::seconds long_wait{2};

bool is_long(const WaiterInfo& waiter) { return waiter.duration >= long_wait; }

/// A creator that waits for its blocks, and where those can have gone.
struct Starvation {
  std::uint64_t bytes = 0;  // that are out
  std::set<std::string> channels{};
  std::set<std::uint32_t> clients{};
};

void follow_downstream(const SessionInfo& session, std::uint32_t creator, Starvation& starvation) {
  for (bool grew = true; grew;) {
    grew = false;
    for (const EndpointInfo& endpoint : session.endpoints) {
      if (endpoint.is_sender) {
        if (endpoint.client == creator || starvation.clients.contains(endpoint.client))
          grew = starvation.channels.insert(endpoint.channel).second || grew;
      } else if (starvation.channels.contains(endpoint.channel)) {
        grew = starvation.clients.insert(endpoint.client).second || grew;
      }
    }
  }
}

/// A creator with blocks to spare polls too, so a short wait counts only if half of the region is out.
std::vector<Starvation> find_starvations(const SessionInfo& session) {
  std::vector<Starvation> starvations;
  for (const MemoryInfo& region : session.regions) {
    const bool starves = std::ranges::any_of(session.waiters, [&](const WaiterInfo& waiter) {
      return waiter.reason == WaitReason::blocks && waiter.client == region.creator &&
             (is_long(waiter) || region.used_bytes >= region.size_bytes / 2);
    });
    if (starves && region.used_bytes != 0)
      follow_downstream(session, *region.creator, starvations.emplace_back(Starvation{region.used_bytes}));
  }
  return starvations;
}

struct Waits {
  bool for_room = false;  // or for receivers
  bool for_reply = false;
  bool long_for_reply = false;
  std::uint64_t idle_receivers = 0;
};

std::map<std::string, Waits> waits_by_channel(const SessionInfo& session) {
  std::map<std::string, Waits> all;
  for (const WaiterInfo& waiter : session.waiters) {
    Waits& waits = all[waiter.channel];
    if (waiter.reason == WaitReason::room || waiter.reason == WaitReason::receivers) waits.for_room = true;
    if (waiter.reason == WaitReason::reply) waits.for_reply = true;
    if (waiter.reason == WaitReason::reply && is_long(waiter)) waits.long_for_reply = true;
    if (waiter.reason == WaitReason::message) ++waits.idle_receivers;
  }
  return all;
}

/// The channels that make a sender wait, each with what shows it.
std::map<std::string, std::string> find_backlogs(const SessionInfo& session, bool short_of_memory,
                                                 const std::vector<Starvation>& starvations) {
  std::map<std::string, Waits> all_waits = waits_by_channel(session);
  std::map<std::string, std::string> backlogs;
  for (const auto& entry : depths_of(session)) {
    const std::string& channel = entry.first;
    const Depth& depth = entry.second;
    const Waits& waits = all_waits[channel];
    const auto has_blocks_of = [&](const Starvation& starvation) {
      return starvation.channels.contains(channel) && depth.bytes >= starvation.bytes / 4;
    };
    const std::string amount = format_size(depth.bytes) + " is queued on " + quote(channel);
    if (waits.for_room || depth.fill >= nearly_full) {
      backlogs[channel] = "its queue on " + quote(channel) + " is full";
    } else if (depth.messages == 0) {
      continue;
    } else if (waits.long_for_reply || (waits.for_reply && depth.messages > waits.idle_receivers)) {
      backlogs[channel] = "requests wait for it on " + quote(channel);
    } else if (std::ranges::any_of(starvations, has_blocks_of)) {
      backlogs[channel] = "a region is short of blocks, and " + amount;
    } else if (short_of_memory && depth.bytes >= used_in_segments(session) / 4) {
      backlogs[channel] = "memory is short, and " + amount;
    } else if (depth.oldest >= long_wait) {
      backlogs[channel] =
          "a message has waited for " + format_duration(depth.oldest) + " on " + quote(channel);
    }
  }
  return backlogs;
}

/// A receiver that waits although messages are queued for it waits for a mark, so the fault is that of a
/// sender which owes one.
void excuse_marks(const SessionInfo& session, const std::map<std::string, std::string>& backlogs,
                  std::set<std::uint32_t>& waiting, Bottlenecks& found) {
  std::set<std::string> blocked;
  for (const WaiterInfo& waiter : session.waiters) {
    if (waiter.reason == WaitReason::message && backlogs.contains(waiter.channel))
      blocked.insert(waiter.channel);
  }
  for (const EndpointInfo& sender : session.endpoints) {
    if (!sender.owed_mark || !blocked.contains(sender.channel)) continue;
    found.clients[sender.client] =
        quote(sender.channel) + " waits for its mark " + std::to_string(*sender.owed_mark);
    for (const WaiterInfo& waiter : session.waiters) {
      if (waiter.reason == WaitReason::message && waiter.channel == sender.channel)
        waiting.insert(waiter.client);
    }
  }
}

}  // namespace

std::map<std::string, Depth> depths_of(const SessionInfo& session) {
  std::map<std::string, std::uint64_t> fullest;
  for (const EndpointInfo& endpoint : session.endpoints) {
    if (!endpoint.is_sender && !endpoint.is_lossy)
      fullest[endpoint.channel] = std::max(fullest[endpoint.channel], endpoint.queued_messages);
  }
  std::map<std::string, Depth> depths;
  for (const ChannelInfo& channel : session.channels) {
    const std::uint64_t senders = at_least_one(channel.senders);
    if (channel.pattern == Pattern::broadcast) {
      const std::uint64_t queued = fullest[channel.name];
      depths[channel.name] = {fill(queued, channel.capacity, senders), queued,
                              channel.queued_bytes / at_least_one(channel.queued_messages) * queued};
    } else {
      depths[channel.name] = {fill(channel.queued_messages, channel.capacity,
                                   senders * at_least_one(channel.receivers - channel.taps)),
                              channel.queued_messages, channel.queued_bytes};
    }
    depths[channel.name].oldest = channel.oldest_queued;
  }
  return depths;
}

Bottlenecks find_bottlenecks(const SessionInfo& session) {
  const bool short_of_memory = std::ranges::any_of(session.waiters, is_for_memory, &WaiterInfo::reason);
  const std::vector<Starvation> starvations = find_starvations(session);
  const std::map<std::string, std::string> backlogs = find_backlogs(session, short_of_memory, starvations);

  std::set<std::uint32_t> held_up;  // clients that are slow because of another
  std::map<std::string, std::uint64_t> longest_queue;
  for (const EndpointInfo& endpoint : session.endpoints) {
    if (!backlogs.contains(endpoint.channel) || endpoint.is_lossy) continue;
    if (endpoint.is_sender) {
      held_up.insert(endpoint.client);
    } else {
      longest_queue[endpoint.channel] = std::max(longest_queue[endpoint.channel], endpoint.queued_messages);
    }
  }

  Bottlenecks found;
  for (const ClientInfo& client : session.clients) {
    if (held_up.contains(client.id)) continue;
    for (const Starvation& starvation : starvations) {
      if (starvation.clients.contains(client.id) && client.kept_bytes > starvation.bytes / 2)
        found.clients[client.id] =
            "a region is short of blocks, and it holds " + format_size(client.kept_bytes);
    }
    if (short_of_memory && client.kept_bytes > used_in_segments(session) / 2) {
      found.clients[client.id] = "memory is short, and it holds " + format_size(client.kept_bytes);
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
      if (endpoint.queued_messages > longest_queue[endpoint.channel] / 2)
        found.clients.try_emplace(endpoint.client, backlogs.at(endpoint.channel));
    }
  };
  // A wait for memory or a reply is an excuse, unless nobody else is to blame. So is a wait for a mark.
  std::set<std::uint32_t> waiting = held_up;
  for (const WaiterInfo& waiter : session.waiters) {
    if (is_for_memory(waiter.reason) || waiter.reason == WaitReason::reply) waiting.insert(waiter.client);
  }
  excuse_marks(session, backlogs, waiting, found);
  mark_receivers(waiting);
  if (found.clients.empty() && found.unread_channels.empty()) mark_receivers(held_up);
  return found;
}

}  // namespace shmctl
