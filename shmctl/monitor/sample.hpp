// A look at the node, and the rates between two looks.
#pragma once

#include <array>
#include <chrono>
#include <map>
#include <string>
#include <vector>

#include <shmbroker/node.hpp>

#include "monitor/monitor.hpp"

namespace shmctl {

struct Sample {
  std::chrono::steady_clock::time_point time{};
  shmbroker::NodeInfo node{};
  std::vector<shmbroker::SessionInfo> sessions{};
};

/// Throws shmbroker::Error, also if the session that `arguments` names does not exist.
Sample take_sample(shmbroker::Node& node, const WatchArguments& arguments);

/// The node's committed bytes and its budget.
shmbroker::QuotaInfo budget_of(const shmbroker::NodeInfo& node);

/// What is in use of the session's size. SessionSummary::used_bytes also has the blocks of regions.
std::uint64_t used_in_segments(const shmbroker::SessionInfo& session);
/// Unlike ChannelInfo::received_messages, this does not fall when messages are redelivered.
inline std::uint64_t deliveries_of(const shmbroker::ChannelInfo& channel) {
  return channel.received_messages + channel.redelivered_messages;
}
/// For people.
std::string name_of_region(const shmbroker::MemoryInfo& region);

/// Per second.
struct Rate {
  double messages = 0;
  double bytes = 0;

  Rate& operator+=(const Rate& more) { return *this = {messages + more.messages, bytes + more.bytes}; }
};

/// Of one session. What was not there at the earlier look counts from zero.
struct Rates {
  Rates(const Sample& earlier, const Sample& later, const shmbroker::SessionInfo& session);

  std::map<std::string, Rate> received;     // by channel
  std::map<std::uint32_t, Rate> endpoints;  // by id
};

/// "0", "0.5", "950", "12.3k" or "4.1M".
std::string format_count(double count);
std::string format_bytes(double bytes);
/// "850 ns", "12 us", "3.4 ms" or "75 s".
std::string format_duration(Seconds time);
/// The cells for p50, p99 and the oldest queued message.
std::array<std::string, 3> describe_delays(const shmbroker::ChannelInfo& channel);
/// "1 client", "2 clients".
std::string counted(std::uint64_t count, const std::string& noun);

inline std::string name_and_label(const shmbroker::ChannelInfo& channel) {
  return channel.label ? *channel.label + " (" + channel.name + ")" : channel.name;
}

}  // namespace shmctl
