#include "monitor/sample.hpp"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include <shmbroker/text.hpp>

namespace shmctl {
namespace {

using namespace shmbroker;

/// A counter that went back belongs to something new of the same name.
double growth(std::uint64_t earlier, std::uint64_t later) {
  return static_cast<double>(later < earlier ? later : later - earlier);
}

}  // namespace

Sample take_sample(Node& node, const WatchArguments& arguments) {
  Sample sample{.node = node.info()};
  sample.time = std::chrono::steady_clock::now();
  sample.sessions =
      arguments.session ? std::vector{node.session(*arguments.session, arguments.owner)} : node.sessions();
  return sample;
}

QuotaInfo budget_of(const NodeInfo& node) {
  const auto found = std::ranges::find_if(
      node.quotas, [](const QuotaInfo& quota) { return !quota.uid && quota.resource == "bytes"; });
  return found == node.quotas.end() ? QuotaInfo{} : *found;
}

std::uint64_t used_in_segments(const SessionInfo& session) {
  std::uint64_t bytes = 0;
  for (const MemoryInfo& segment : session.segments) bytes += segment.used_bytes;
  return bytes;
}

std::string name_of_region(const MemoryInfo& region) {
  return region.name.empty() ? "(unnamed)" : region.name;
}

Rates::Rates(const Sample& earlier, const Sample& later, const SessionInfo& session) {
  std::map<std::string, ChannelInfo> old_channels;
  std::map<std::uint32_t, EndpointInfo> old_endpoints;
  for (const SessionInfo& old : earlier.sessions) {
    if (old.uid != session.uid || old.name != session.name) continue;
    for (const ChannelInfo& channel : old.channels) old_channels[channel.name] = channel;
    for (const EndpointInfo& endpoint : old.endpoints) old_endpoints[endpoint.id] = endpoint;
  }
  const double seconds = Seconds(later.time - earlier.time).count();
  for (const ChannelInfo& channel : session.channels) {
    const ChannelInfo& old = old_channels[channel.name];
    received[channel.name] = {growth(deliveries_of(old), deliveries_of(channel)) / seconds,
                              growth(old.received_bytes, channel.received_bytes) / seconds};
  }
  for (const EndpointInfo& endpoint : session.endpoints) {
    const EndpointInfo& old = old_endpoints[endpoint.id];
    endpoints[endpoint.id] = {growth(old.messages, endpoint.messages) / seconds,
                              growth(old.bytes, endpoint.bytes) / seconds};
  }
}

std::string format_count(double count) {
  std::string_view unit;
  for (const std::string_view next : {"k", "M", "G"}) {
    if (count < 999.5) break;
    count /= 1000;
    unit = next;
  }
  std::ostringstream text;
  text << std::fixed << std::setprecision(count == 0 || count >= (unit.empty() ? 9.95 : 99.95) ? 0 : 1)
       << count << unit;
  return text.str();
}

std::string format_bytes(double bytes) { return format_size(static_cast<std::uint64_t>(bytes)); }

std::string format_duration(Seconds time) {
  double count = time.count();
  std::string_view unit = " s";
  for (const std::string_view next : {" ms", " us", " ns"}) {
    if (count >= 0.9995) break;
    count *= 1000;
    unit = next;
  }
  std::ostringstream text;
  text << std::fixed << std::setprecision(count >= 9.95 ? 0 : 1) << count << unit;
  return text.str();
}

std::array<std::string, 3> describe_delays(const ChannelInfo& channel) {
  return {channel.latency ? format_duration(channel.latency->p50) : "-",
          channel.latency ? format_duration(channel.latency->p99) : "-",
          channel.oldest_queued.count() == 0 ? "-" : format_duration(channel.oldest_queued)};
}

std::string counted(std::uint64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

}  // namespace shmctl
