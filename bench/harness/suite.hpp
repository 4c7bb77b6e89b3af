// What is measured, and what came of it.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace bench {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr std::size_t kib = 1024;
constexpr std::size_t mib = 1024 * kib;
constexpr std::size_t gib = 1024 * mib;

/// By name, which ends in the unit.
using Figures = std::map<std::string, double>;

enum class Measure : std::uint8_t {
  rate,       // million_per_s
  bandwidth,  // gb_per_s
  latency,    // p50_ns, p99_ns, of half a round trip
  cpu,        // sender_cpu_percent, receiver_cpu_percent, and per_s, at a steady pace
};

struct Setup {
  Measure measure = Measure::rate;
  std::size_t size = 64;
  std::size_t depth = 1024;       // of the queue
  Seconds duration{};             // of a slice
  int side = 0;                   // 0 sends the stream, or the pings
  std::span<std::byte> shared{};  // zeroed memory that all sides have

  [[nodiscard]] bool first() const { return side == 0; }
  [[nodiscard]] bool sends() const { return first() || measure == Measure::latency; }
  [[nodiscard]] bool receives() const { return !first() || measure == Measure::latency; }
};

/// The life of one side's process: it sets up, and calls serve(), or becomes a program that does the same.
using Driver = std::function<void(const Setup&)>;

/// How far apart the first two sides' cores were. A hypervisor changes that within seconds.
enum class Placement : std::uint8_t { close, near, far, any };
inline constexpr std::array placements{Placement::close, Placement::near, Placement::far, Placement::any};

struct Sample {
  Figures figures;
  Placement placement = Placement::any;
  double probe_ns = 0;
};

struct Case {
  std::string name;
  Driver driver{};  // empty if the peer is not installed
  Setup setup{};
  int sides = 2;
  int warm_ups = 1;                                  // slices that are thrown away
  std::function<Figures()> unpinned{};               // in place of a driver: it starts its own processes
  std::function<std::shared_ptr<void>()> service{};  // starts what the sides need, for as long as it is kept
  std::optional<Seconds> only_slice{};  // if set, each start has one slice of that length, and no warm-up
  std::vector<Sample> samples{};
  bool has_failed = false;
};

/// The median of one figure over that of another, within one placement.
struct Ratio {
  std::string name;
  std::string peer;
  std::optional<double> at_least{};
  std::optional<double> at_most{};
  std::string figure{};       // default: the suite's first
  std::string peer_figure{};  // default: the same
};

struct Suite {
  std::string name;
  std::string title;
  std::vector<std::string> figures;  // for the table; a case may have more
  std::vector<Case> cases{};
  std::vector<Ratio> ratios{};
  bool by_placement = true;
  bool once = false;  // one slice, with no warm-up, whatever the rounds
  /// The part of a gnuplot script that draws it.
  std::function<std::string(const Suite&)> plot{};
};

}  // namespace bench
