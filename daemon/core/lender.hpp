// Answers the Wants that endpoints post in control memory: how large a lease is, and whose idle leases make
// room for it. It keeps no durable state, since a Want stands until it is answered.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "core/arena.hpp"

namespace shmbroker::core {

/// What came of an attempt to make room.
enum class Relief : std::uint8_t {
  made,     // look again now
  partial,  // look again next turn
  none,     // only a release in this session can help
  never,    // not even that can: other sessions use the memory
};

/// Finds budget across sessions.
class Treasurer {
 public:
  virtual ~Treasurer() = default;
  /// `fit` has the obstacle quota or budget.
  virtual Relief relieve(Arena& arena, std::uint32_t uid, const Fit& fit) = 0;
};

class Lender {
 public:
  Lender(Context& context, Arena& arena, Treasurer& treasurer)
      : context_(context), arena_(arena), treasurer_(treasurer) {}

  /// Frees what nobody would miss among that client's messages, or for `nobody` among all. False if there is
  /// none.
  using Shed = std::function<bool(ClientId)>;

  /// Does a bounded amount of work, and returns when it wants another turn, if without a doorbell.
  std::optional<TimePoint> serve(const Shed& shed);

  /// Takes back what is idle until `shape` fits, and returns the fit. Its obstacle stays if `relief` is not
  /// made.
  Fit make_room(ClientId client, Shape shape, Relief& relief, Extent avoid = {});

  /// What memory outside the leases is for, in the words of a refusal.
  struct Purpose {
    std::string_view needs;
    std::string_view remedy;
    bool may_overdraw = false;
  };
  /// Finds budget. False means: ask again next turn. Throws proto::Refusal.
  bool afford(std::uint64_t bytes, const Purpose& purpose);

 private:
  /// Space that is kept for the oldest waiter while the messages in it pass, so that a stream of small
  /// messages cannot starve a large one.
  struct Earmark {
    EndpointId endpoint = nobody;
    Extent extent{};
    TimePoint until{};
  };

  struct Request {
    TimePoint since{};
    EndpointId endpoint = nobody;
    std::uint64_t word = 0;
    proto::Want want;
  };

  std::vector<Request> gather();
  bool grant(const Request& request);
  [[nodiscard]] Shape smallest_for(const Request& request) const;
  bool try_grant(const Request& request, Shape shape);
  Relief press(const Request& request, const Shed& shed);
  Relief relieve(ClientId client, Shape shape, const Fit& fit, Extent avoid);
  void mark_for(const Request& oldest, TimePoint now);
  [[nodiscard]] Extent off_limits(EndpointId endpoint) const;
  void answer(const Request& request, LeaseId lease);
  void explain(const Request& request, proto::Obstacle obstacle, bool refused);

  Context& context_;
  Arena& arena_;
  Treasurer& treasurer_;
  std::map<EndpointId, Request> arrivals_;
  Earmark earmark_;
  TimePoint next_pressing_{};
};

}  // namespace shmbroker::core
