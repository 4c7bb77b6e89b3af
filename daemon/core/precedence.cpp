#include "core/precedence.hpp"

#include "proto/sharing.hpp"

namespace shmbroker::core {
namespace {

using namespace std::chrono_literals;
using proto::Phase;
using proto::relaxed;

/// A queue counts as moving for so long after it is first seen, and after a message has left it.
constexpr auto benefit_of_doubt = 250ms;
constexpr auto benefit_of_movement = 2s;
/// A message that was allocated or received within so many seconds is expected to go soon.
constexpr std::uint32_t young = 1;
/// Everybody is held back for so long in each period.
constexpr auto pause_for_all = 200ms;
constexpr auto period = 2s;

}  // namespace

void Precedence::choose(const std::vector<Waiter>& waiters) {
  lift();
  if (waiters.empty()) return;
  const TimePoint now = context_.node.now();
  const std::set<TicketId> held = held_buffers();
  watch_queues(held);
  const std::uint32_t clock = context_.control.header().clock.load(relaxed);
  std::optional<Survey> hope;
  const Passing is_passing = [&](TicketId id) {
    const proto::Ticket& ticket = context_.control.ticket(id);
    if (!is_queued(id, held)) return clock - ticket.since.load(relaxed) <= young;
    const auto queue = queues_.find(ticket.endpoint.load(relaxed));
    return queue != queues_.end() && now < queue->second.moves_until;
  };

  for (const Waiter& waiter : waiters) {
    // A stream that waits for its own slots needs no help.
    const auto own = queues_.find(waiter.endpoint);
    if (own != queues_.end() && now < own->second.moves_until &&
        own->second.bytes >= waiter.demand.shape.slot_size)
      continue;

    if (!hope) hope = arena_.survey(is_passing);
    if (!find_clearance(context_, arena_, waiter.demand, *hope)) continue;
    favoured_ = waiter.endpoint;
    obstacle_ = waiter.demand.obstacle;
    return hold_back(waiter.demand, (now - waiter.since + period * 3 / 4) % period < pause_for_all);
  }
}

void Precedence::lift() {
  favoured_ = nobody;
  held_back_.clear();
}

void Precedence::reset() {
  lift();
  queues_.clear();
}

/// Their leases go too, or they would use each slot again as it comes back.
void Precedence::hold_back(const Demand& demand, bool everybody) {
  std::vector<LeaseId> leases;
  for (const auto& [id, lease] : context_.store.leases) {
    if (lease.slot_size == 0 || !competes(arena_, lease, demand)) continue;
    const EndpointId lessee = context_.control.ticket(lease.first_ticket).endpoint.load(relaxed);
    const auto queue = queues_.find(lessee);
    if (lessee == favoured_ ||
        (!everybody && (queue == queues_.end() || context_.node.now() >= queue->second.moves_until)))
      continue;
    held_back_.insert(lessee);
    if (lease.endpoint != nobody) leases.push_back(id);
  }
  for (const LeaseId id : leases) arena_.reclaim(id);
}

void Precedence::watch_queues(const std::set<TicketId>& held) {
  const proto::Control control = context_.control;
  std::map<EndpointId, Queue> queues;
  for (const auto& [lease_id, lease] : context_.store.leases) {
    for (TicketId id = lease.first_ticket; lease.slot_size != 0 && id < lease.first_ticket + lease.slots;
         ++id) {
      if (!is_queued(id, held)) continue;
      const proto::Ticket& ticket = control.ticket(id);
      Queue& queue = queues[ticket.endpoint.load(relaxed)];
      if (queue.bytes == 0 || proto::was_sent_before(ticket, control.ticket(queue.oldest))) {
        queue.oldest = id;
        queue.oldest_state = ticket.state.load();
      }
      queue.bytes += std::max(lease.slot_size, proto::extras_of(ticket).size);
    }
  }
  const TimePoint now = context_.node.now();
  for (auto& [endpoint, queue] : queues) {
    const auto before = queues_.find(endpoint);
    if (before == queues_.end()) {
      queue.moves_until = now + benefit_of_doubt;
    } else {
      const bool has_moved =
          control.ticket(before->second.oldest).state.load() != before->second.oldest_state;
      queue.moves_until = has_moved ? now + benefit_of_movement : before->second.moves_until;
    }
  }
  queues_ = std::move(queues);
}

bool Precedence::is_queued(TicketId id, const std::set<TicketId>& held) const {
  const proto::Ticket& ticket = context_.control.ticket(id);
  const Phase phase = proto::state_of(ticket).phase;
  return phase == Phase::sent || (phase == Phase::shared && !held.contains(id)) ||
         (phase == Phase::part && !held.contains(proto::head_of(ticket)));
}

std::set<TicketId> Precedence::held_buffers() const {
  std::set<TicketId> held;
  for (const auto& [lease_id, lease] : context_.store.leases) {
    for (TicketId id = lease.first_ticket; lease.slot_size == 0 && id < lease.first_ticket + lease.slots;
         ++id) {
      const Phase phase = proto::state_of(context_.control.ticket(id)).phase;
      if (phase == Phase::allocated || phase == Phase::taken)
        held.insert(proto::buffer_of(context_.control, id));
    }
  }
  return held;
}

}  // namespace shmbroker::core
