// Answers the Wants that endpoints post in control memory: with a new lease if one fits, and else by making
// room. It keeps no durable state, since a Want stands until it is answered.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "core/lease_sizes.hpp"
#include "core/precedence.hpp"
#include "core/thrift.hpp"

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
      : context_(context),
        arena_(arena),
        treasurer_(treasurer),
        sizes_(context, arena),
        thrift_(context, arena),
        precedence_(context, arena) {}

  /// Frees what nobody would miss among that client's messages, or for `nobody` among all. False if there is
  /// none.
  using Shed = std::function<bool(ClientId)>;

  /// Has serve() look at the Wants of those endpoints.
  void look_at(const std::set<EndpointId>& endpoints) { unread_.insert(endpoints.begin(), endpoints.end()); }
  /// For an endpoint that parts. It leaves the commit to the caller.
  void retire(EndpointId endpoint);

  /// Does a bounded amount of work, and returns when it wants another turn, if without a doorbell.
  std::optional<TimePoint> serve(const Shed& shed);

  /// Takes back what is unused until `shape` fits, and returns the fit. Its obstacle stays if `relief` is not
  /// made. It may move the shape to an annex.
  Fit make_room(ClientId client, Shape& shape, Relief& relief);

  /// What memory outside the leases is for, in the words of a refusal.
  struct Purpose {
    std::string_view needs;
    std::string_view remedy;
    bool may_overdraw = false;
  };
  /// Finds budget. False means: ask again next turn. Throws proto::Refusal.
  bool afford(std::uint64_t bytes, const Purpose& purpose);

 private:
  struct Request {
    TimePoint since{};
    EndpointId endpoint = nobody;
    std::uint64_t word = 0;
    proto::Want want;
  };

  std::vector<Request> gather();
  std::optional<TimePoint> serve_wants(const Shed& shed);
  std::optional<TimePoint> press_for(const std::vector<Request>& waiting, const Shed& shed);
  Relief grant(const Request& request);
  Relief grant_annex(const Request& request, Shape shape);
  void lend(const Request& request, Shape shape, const Fit& fit);
  Relief press(const Request& request, const Shed& shed, Demand& demand);
  Relief relieve(ClientId client, Shape& shape, const Fit& fit);
  const Survey& survey();
  void answer(const Request& request, LeaseId lease);
  void explain(const Request& request, proto::Obstacle obstacle, bool refused);

  Context& context_;
  Arena& arena_;
  Treasurer& treasurer_;
  LeaseSizes sizes_;
  Thrift thrift_;
  Precedence precedence_;
  std::set<EndpointId> unread_;
  std::map<EndpointId, Request> arrivals_;
  std::optional<Survey> survey_;  // for all who wait in one turn, until a lease changes
  TimePoint next_pressing_{};
};

}  // namespace shmbroker::core
