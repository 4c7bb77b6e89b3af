// Who takes part in the torture, and the channels between them.
//
//   producers --raw--> relays --relayed--> consumers
//       |                 |
//    sampled           watched
//       v                 v
//    monitors          watchers <--calls--> servers
//
// Consumers also broadcast some of the very messages that they have received to the monitors, on `spilled`.
// Those are lossy there, so the audit is only of the consumers' debts and of the payloads.
//
// `raw` is a queue that redelivers, `relayed` one that does not, and `calls` carries requests. `watched` is a
// broadcast with lossless and lossy receivers. Each producer has a `sampled` broadcast of its own, because
// Receiver::missed() is a sum over senders, and so can be checked message by message only with one sender.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>

namespace torture {

/// The number that a message carries in every part. Its shares, its slices and its reply have the same name.
using Name = std::uint32_t;
/// One process, from its start to its end. The ids of a round count from 1.
using WorkerId = std::uint32_t;

enum class Role : std::uint8_t { producer, relay, consumer, watcher, server, monitor };
enum class Channel : std::uint8_t { raw, relayed, watched, calls, sampled };

/// A message as it was received from one channel.
struct Delivery {
  Channel channel{};
  Name name = 0;
  bool operator<(const Delivery& other) const {
    return std::pair(channel, name) < std::pair(other.channel, other.name);
  }
};

constexpr std::array role_names{"producer", "relay", "consumer", "watcher", "server", "monitor"};
constexpr std::array channel_names{"raw", "relayed", "watched", "calls", "sampled"};

constexpr std::uint64_t session_size = std::uint64_t{2} << 20U;  // too small, so that allocations wait
constexpr std::uint32_t link_capacity = 16;

constexpr std::size_t index_of(Channel channel) { return static_cast<std::size_t>(channel); }
constexpr std::uint32_t redeliveries_allowed(Channel channel) { return channel == Channel::raw ? 1 : 0; }

inline std::string title(Channel channel) { return channel_names.at(index_of(channel)); }

/// This is also the worker's name as a client of the daemon.
inline std::string title(Role role, WorkerId id) {
  return std::string(role_names.at(static_cast<std::size_t>(role))) + ' ' + std::to_string(id);
}

}  // namespace torture
