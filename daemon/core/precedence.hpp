// Keeps streams from starving an allocation that waits.
//
// If the waiter would fit once the messages that are under way have passed, the endpoints whose messages are
// queued get no memory until those have. That idles no receiver. Endpoints with nothing queued go on, and so
// do those whose queue does not move. Work that only holds its messages for a moment has no queue, so now and
// then everybody is held back for a moment too.
#pragma once

#include "core/clearance.hpp"

namespace shmbroker::core {

class Precedence {
 public:
  Precedence(Context& context, Arena& arena) : context_(context), arena_(arena) {}

  struct Waiter {
    EndpointId endpoint = nobody;
    TimePoint since{};
    Demand demand{};
  };
  /// Holds others back for the first of those that it would help. Each has just failed to get room.
  void choose(const std::vector<Waiter>& waiters);
  /// Lets everybody go on.
  void lift();
  /// Once nobody waits.
  void reset();

  [[nodiscard]] EndpointId favoured() const { return favoured_; }
  /// Whether time alone may change its choice soon.
  [[nodiscard]] bool is_watching() const {
    return favoured_ != nobody || std::ranges::any_of(queues_, [&](const auto& entry) {
             return context_.node.now() < entry.second.moves_until;
           });
  }
  [[nodiscard]] proto::Obstacle obstacle() const { return obstacle_; }
  [[nodiscard]] const std::set<EndpointId>& held_back() const { return held_back_; }

 private:
  /// The queued messages that one endpoint has allocated.
  struct Queue {
    std::uint64_t bytes = 0;
    TicketId oldest = 0;
    std::uint64_t oldest_state = 0;
    TimePoint moves_until{};  // it counts as stuck from then on, unless the oldest has gone
  };

  /// The roots and heads that some client holds, itself or by a reference.
  [[nodiscard]] std::set<TicketId> held_buffers() const;
  [[nodiscard]] bool is_queued(TicketId id, const std::set<TicketId>& held) const;
  void watch_queues(const std::set<TicketId>& held);
  void hold_back(const Demand& demand, bool everybody);

  Context& context_;
  Arena& arena_;
  std::map<EndpointId, Queue> queues_;
  EndpointId favoured_ = nobody;
  proto::Obstacle obstacle_ = proto::Obstacle::none;
  std::set<EndpointId> held_back_;
};

}  // namespace shmbroker::core
