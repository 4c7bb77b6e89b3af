// Keeps a session's committed memory near what its messages need.
//
// While it grows, it stays within an allowance that follows from the peak of live bytes. At the allowance,
// the emptiest leases are reclaimed to serve the next. And once a second, what has not been used for a while
// goes back to the kernel. Prefaulted sessions, reserves and the leases of 1.0.0 libraries are outside the
// allowance.
// So is one message for each sender of a steady stream where many take turns, or each would need the daemon.
#pragma once

#include <array>

#include "core/arena.hpp"

namespace shmbroker::core {

class Thrift {
 public:
  Thrift(Context& context, Arena& arena) : context_(context), arena_(arena) {}

  /// Before a lease for an endpoint that has nothing for that size.
  void note_empty_handed(EndpointId endpoint, Shape smallest);
  void forget(EndpointId endpoint);
  /// How many bytes a new lease may cost. It makes that at least the cost of `smallest`.
  std::uint64_t room_for(Shape smallest);
  /// By how much `new_bytes` more would exceed the allowance.
  [[nodiscard]] std::uint64_t excess_with(std::uint64_t new_bytes) const;
  /// After a lease was made.
  void note_lending() { least_spare_.back() = std::min(least_spare_.back(), arena_.spare_bytes()); }

  /// Does a bounded amount of work, and returns when it wants to be called again.
  std::optional<TimePoint> tend();

 private:
  /// For how many seconds memory is kept unused, so that regular bursts find their pages.
  static constexpr std::size_t patience = 7;

  /// Of an endpoint that keeps losing all that it has for a group of sizes.
  struct Regret {
    unsigned count = 0;
    TimePoint last{};
    std::uint64_t bytes = 0;  // that the allowance has for it
  };
  struct Sighting {
    std::uint64_t generations = 0;
    TimePoint since{};
  };

  [[nodiscard]] std::uint64_t used_bytes() const { return arena_.charged_bytes() - arena_.spare_bytes(); }
  [[nodiscard]] bool is_exempt(const LeaseRecord& lease) const;
  void review(Shape smallest);
  void look_at(LeaseId id, TimePoint now);
  void end_pass();

  Context& context_;
  Arena& arena_;
  std::uint64_t peak_ = 0;  // the most that live messages have been allowed
  std::uint64_t allowance_ = 0;
  std::map<std::pair<EndpointId, std::uint32_t>, Regret> regrets_;

  TimePoint next_pass_{};
  std::optional<LeaseId> cursor_;     // during a pass
  std::map<LeaseId, Sighting> seen_;  // in the last pass
  std::map<LeaseId, Sighting> seeing_;
  std::array<std::uint64_t, patience> least_spare_{};  // in each of the last seconds
  std::uint64_t unwanted_ = 0;                         // spare bytes that are yet to be shed
};

}  // namespace shmbroker::core
