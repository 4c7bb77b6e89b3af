// The shared writer's bookkeeping. A worker that dies just after it has sent a result has its event done
// again, so a result may come twice; only the first counts.
#pragma once

#include <map>

#include "workers/output_files.hpp"

namespace shmbroker::workers::detail {

/// Of the results that are on their way to the writer, and again of those that wait there for their turn.
constexpr std::uint64_t most_waiting_bytes = std::uint64_t{64} << 20U;

/// Which event. With a shared reader all are in lane 0, else each input is a lane.
struct Position {
  std::uint64_t lane = 0;
  std::uint64_t number = 0;

  auto operator<=>(const Position&) const = default;
};

/// The start of a worker's message. The result follows, or the next piece of it.
struct alignas(16) ResultHeader {
  Position position;
  std::uint64_t input;
  std::uint64_t index;
  std::uint64_t key;
  std::uint64_t failures;
  std::uint64_t author = 0;  // a pid, since a dead worker's pieces may come among those of the next to try
  std::uint64_t size = 0;    // of the whole result
};

class Collector {
 public:
  explicit Collector(const Plan& plan) : plan_(plan), files_(plan, std::nullopt) {}

  void take(const ResultHeader& header, std::string_view piece);
  /// The event was set aside.
  void skip(Position position);
  void end_lane(std::uint64_t lane, std::uint64_t count);

  /// The next in order.
  [[nodiscard]] Position head() const { return head_; }
  /// How many events are written or skipped.
  [[nodiscard]] std::uint64_t settled() const { return settled_; }
  /// Whether the results that wait for an earlier one have reached their limit.
  [[nodiscard]] bool is_full() const { return held_bytes_ >= most_waiting_bytes; }
  OutputFiles& files() { return files_; }

 private:
  struct Held {
    ResultHeader header;
    std::string
        result;  // a copy, so that results that wait cannot use up the memory of the one they wait for
  };

  void take_whole(const ResultHeader& header, std::string_view result);
  bool is_new(Position position);
  void write(const ResultHeader& header, std::string_view result);
  void settle_head();
  void advance();

  const Plan& plan_;
  OutputFiles files_;
  std::map<Position, std::uint64_t> seen_;  // runs of numbers, from the key up to the value
  std::map<Position, std::map<std::uint64_t, std::string>> beginnings_;  // by author
  std::map<Position, std::optional<Held>> held_;
  std::map<std::uint64_t, std::uint64_t> lane_ends_;
  Position head_;
  std::uint64_t settled_ = 0;
  std::uint64_t held_bytes_ = 0;
};

}  // namespace shmbroker::workers::detail
