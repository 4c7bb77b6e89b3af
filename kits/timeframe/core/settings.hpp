// What a topology file says, checked. docs/timeframe.md has the meaning of each key.
#pragma once

#include <chrono>

#include <shmbroker/timeframe.hpp>

namespace shmbroker::timeframe::detail {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

/// With its header, a frame has 65,536 pieces at most.
constexpr std::size_t most_pieces = 65535;

/// How far a builder lets one sender run ahead of the others.
struct Window {
  std::uint64_t frames = ~std::uint64_t{0};  // of which it may have sent parts, from `first` on
  std::uint64_t first = 0;
  bool is_idle = false;  // the builder has no part, so one that was sent long ago is lost
};

struct Member {
  std::string address{};
  std::string host{};
  double priority = 0;
};

struct SamplerSettings {
  Member ids{};
  Member reports{};
  double rate = 50;
  std::uint64_t frames = 0;  // 0 for no end
  std::uint64_t warm_up_frames = 0;
  std::uint64_t part_size = 1U << 20U;
  Duration start_timeout = 60s;
};

struct Settings {
  std::vector<Member> senders{};
  std::vector<Member> builders{};
  std::optional<SamplerSettings> sampler{};
  std::string transport = "zeromq";
  std::string session = "timeframe";
  std::optional<std::uint64_t> session_size{};
  std::string channel = "frames";
  Duration heartbeat_interval = 100ms;
  Duration heartbeat_timeout = 1s;
  double stagger_factor = 1.25;
  std::uint64_t buffer_size = 1U << 30U;
  bool drops_when_full = false;
  std::uint64_t max_part_size = 1U << 30U;
  std::size_t frames_in_progress = 64;
  std::optional<std::uint64_t> builder_memory{};
  Duration frame_timeout = 5s;
  bool delivers_incomplete = false;

  static const Settings& of(const Topology& topology) { return *topology.settings_; }
  /// Throws Errc::invalid_argument unless the topology has that place.
  [[nodiscard]] const Member& at(Place place) const;
};

}  // namespace shmbroker::timeframe::detail
