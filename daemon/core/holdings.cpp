#include "core/holdings.hpp"

#include <algorithm>

#include "proto/sharing.hpp"

namespace shmbroker::core {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t tickets_per_look = 16384;
/// Nothing tells a collector that waits for the end from a worker with a long job, but time.
constexpr TimePoint::duration standstill = 8s;
constexpr TimePoint::duration shortest_pause = 2ms;
constexpr TimePoint::duration longest_pause = 250ms;

}  // namespace

std::optional<TimePoint> Holdings::due() const {
  if (cursor_) return TimePoint{};
  std::optional<TimePoint> due;
  for (const auto& [channel, watch] : watches_) {
    if (watch.due) due = std::min(due.value_or(*watch.due), *watch.due);
  }
  return due;
}

void Holdings::step() {
  const std::optional<TimePoint> time = due();
  if (!time || *time > context_.node.now()) return;
  if (!cursor_) {
    began_ = context_.node.now();
    for (auto& [channel, watch] : watches_) {
      if (watch.due) watch.counting.emplace();
    }
  }
  const auto& leases = context_.store.leases;
  auto next = leases.from(cursor_.value_or(0));
  for (std::size_t seen = 0; next != leases.end() && seen < tickets_per_look; ++next) {
    for (std::uint32_t slot = 0; slot < next->second.slots; ++slot) count(next->second.first_ticket + slot);
    seen += next->second.slots;
  }
  cursor_ = next == leases.end() ? std::nullopt : std::optional(next->first);
  if (cursor_) return;
  for (auto& [channel, watch] : watches_) conclude(watch, context_.node.now());
}

void Holdings::count(TicketId id) {
  const proto::Ticket& ticket = context_.control.ticket(id);
  const auto watch = watches_.find(proto::origin_of(ticket));
  if (watch == watches_.end() || !may_redeliver(context_.store.channels.at(watch->first), ticket)) return;
  std::optional<Counts>& counts = watch->second.counting;
  if (const auto holder = holder_of(ticket); holder && counts) ++(*counts)[*holder];
}

/// Whose death would bring it back to its origin.
std::optional<ClientId> Holdings::holder_of(const proto::Ticket& ticket) const {
  using proto::Phase;
  const proto::TicketState state = proto::state_of(ticket);
  if (state.phase == Phase::taken || state.phase == Phase::owed) return state.owner;
  if (state.phase == Phase::part) {
    const proto::Ticket& head = context_.control.ticket(proto::head_of(ticket));
    const proto::TicketState whole = proto::state_of(head);
    if (whole.phase == Phase::allocated && proto::is_unsent(head, whole)) return whole.owner;
  }
  const LinkRecord* link = state.phase == Phase::sent ? context_.store.links.find(state.owner) : nullptr;
  if (link != nullptr && !links_.journal(state.owner).is_published(ticket)) return link->writer;
  return std::nullopt;
}

void Holdings::conclude(Watch& watch, TimePoint now) const {
  if (!watch.counting) return;
  const Counts counts = std::move(*watch.counting);
  watch.counting.reset();
  const std::optional<Counts> before = std::exchange(watch.last, counts);
  if (before != counts) watch.changed = now;
  watch.due = now;
  if (!before) return;

  Finding& finding = watch.finding.emplace(Finding{{}, now - watch.changed >= standstill});
  for (const Counts* scan : {&*before, &counts}) {
    for (const auto& [client, count] : *scan) finding.holders.insert(client);
  }
  if (finding.holders.empty()) {
    watch.due.reset();
  } else if (!counts.empty()) {
    // Scans become rare while nothing changes, and never take more than a fifth of the daemon's time.
    watch.due = now + std::max(std::clamp((now - watch.changed) / 4, shortest_pause, longest_pause),
                               4 * (now - began_));
  }
}

}  // namespace shmbroker::core
