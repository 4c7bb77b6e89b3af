// The parent's side of scheduling: it keeps workers in work, and sorts out what a dead one had.
#pragma once

#include <memory>

#include <shmbroker/shmbroker.hpp>

#include "workers/board.hpp"
#include "workers/collector.hpp"

namespace shmbroker::workers::detail {

/// The event that a worker was processing when it died.
struct Culprit {
  Position position;
  std::size_t input;
  std::uint64_t index;
  bool is_set_aside;
};

class Supply {
 public:
  virtual ~Supply() = default;

  /// Does what can be done now. Returns whether the workers have news.
  virtual bool turn() = 0;
  virtual std::optional<Culprit> recover(std::size_t worker) = 0;
  /// How many events the run has, once that is known.
  [[nodiscard]] virtual std::optional<std::uint64_t> total() const = 0;
  /// Whether each of them is done or set aside.
  [[nodiscard]] virtual bool is_exhausted() const = 0;
};

/// It keeps its receivers in the poller while it wants to hear from them.
std::unique_ptr<Supply> supply_blocks(const Plan& plan, Board& board, Session& session, Poller& poller);
std::unique_ptr<Supply> supply_inputs(const Plan& plan, Board& board, Collector& collector);

}  // namespace shmbroker::workers::detail
