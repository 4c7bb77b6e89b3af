#include "core/clearance.hpp"

namespace shmbroker::core {
namespace {

using proto::Obstacle;

/// So that the next messages can share one.
constexpr std::uint64_t room_for_annexes = std::uint64_t{32} << 20U;

/// The first leases whose `gain(Usage, LeaseRecord)` covers the difference, and `extra` if they can.
template <class Gain>
std::optional<Clearance> cover(const Context& context, const Survey& survey, std::uint64_t have,
                               std::uint64_t need, Gain gain, std::uint64_t extra = 0) {
  Clearance clearance;
  for (auto usage = survey.begin(); usage != survey.end() && have < need + extra; ++usage) {
    const std::uint64_t more = gain(*usage, context.store.leases.at(usage->lease));
    if (more != 0) clearance.leases.push_back(usage->lease);
    have += more;
  }
  return have >= need ? std::optional(clearance) : std::nullopt;
}

std::optional<Clearance> open_gap(const Arena& arena, ClientId reserve_of, Shape shape,
                                  const Survey& survey) {
  const auto offset = arena.obtainable(reserve_of, survey).best_fit(shape.bytes(), space_of(shape.segment));
  if (!offset) return std::nullopt;
  Clearance clearance;
  for (const Usage& usage : survey) {
    if (std::ranges::any_of(usage.holes, [&](Extent hole) {
          return hole.end() > *offset && hole.offset < *offset + shape.bytes();
        }))
      clearance.leases.push_back(usage.lease);
  }
  return clearance;
}

std::optional<Clearance> find_space(const Context& context, const Arena& arena, const Demand& demand,
                                    const Survey& survey) {
  const Shape shape = demand.shape;
  const auto gather = [&](std::uint64_t extra) {
    return cover(
        context, survey, arena.payload().free().overlap(space_of(shape.segment)),
        arena.annexed_bytes(shape.segment) + shape.bytes(),
        [&](const Usage& usage, const LeaseRecord& lease) {
          return competes(arena, lease, demand) && arena.reserve_around(lease) == nobody ? usage.yield : 0;
        },
        extra);
  };
  std::optional<Clearance> total = gather(0);
  if (!total || shape.in_annex) return total;
  if (std::optional<Clearance> gap = open_gap(arena, nobody, shape, survey))
    return gap->leases.empty() ? total : gap;
  if (shape.slot_size <= proto::page_size || !arena.can_annex(demand.client)) return std::nullopt;
  total = gather(room_for_annexes);
  if (total) total->needs_annex = true;
  return total;
}

}  // namespace

bool competes(const Arena& arena, const LeaseRecord& lease, const Demand& demand) {
  if (demand.obstacle == Obstacle::cap) return lease.client == demand.client;
  if (demand.obstacle == Obstacle::tickets) return true;
  const ClientId owner = arena.reserve_around(lease);
  return (owner == nobody || owner == demand.client) &&
         (demand.obstacle != Obstacle::space ||
          (lease.slot_size != 0 && arena.segment_of(lease) == demand.shape.segment));
}

void add_surplus(const Context& context, const Arena& arena, const Demand& demand, const Survey& idle,
                 Clearance& clearance) {
  constexpr std::uint64_t least_surplus = std::uint64_t{256} << 10U;
  constexpr std::size_t most_leases = 256;  // for one turn
  if (demand.obstacle != Obstacle::space) return;
  const auto gain = [&](const Usage& usage) {
    return competes(arena, context.store.leases.at(usage.lease), demand) ? usage.yield : 0;
  };
  std::uint64_t surplus = 0;
  for (const Usage& usage : idle) surplus += gain(usage) / 4;
  if (surplus < std::max(least_surplus, 8 * demand.shape.bytes())) return;
  for (auto usage = idle.begin(); usage != idle.end() && clearance.leases.size() < most_leases; ++usage) {
    const std::uint64_t bytes = gain(*usage);
    if (bytes == 0 || bytes > surplus || std::ranges::count(clearance.leases, usage->lease) != 0) continue;
    clearance.leases.push_back(usage->lease);
    surplus -= bytes;
  }
}

std::optional<Clearance> find_clearance(const Context& context, const Arena& arena, const Demand& demand,
                                        const Survey& survey) {
  const Shape shape = demand.shape;
  if (demand.obstacle == Obstacle::cap) {
    const std::uint64_t cap =
        proto::round_up(context.store.clients.at(demand.client).cap.value_or(0), proto::page_size);
    return cover(context, survey, cap, arena.leased_by(demand.client) + shape.bytes(),
                 [&](const Usage& usage, const LeaseRecord& lease) {
                   return lease.client == demand.client ? usage.yield : 0;
                 });
  }
  if (demand.obstacle == Obstacle::tickets) {
    return cover(context, survey, 0, shape.slots, [](const Usage& usage, const LeaseRecord& lease) {
      return usage.is_idle ? lease.slots : 0;
    });
  }
  if (demand.client != nobody && shape.slot_size != 0 && !shape.in_annex) {
    if (auto reserved = open_gap(arena, demand.client, shape, survey)) return reserved;
  }
  if (demand.obstacle == Obstacle::space) return find_space(context, arena, demand, survey);
  const std::uint64_t room = std::min(context.accounts.user_room(context.uid(), Resource::bytes),
                                      context.accounts.node_room(Resource::bytes));
  return cover(context, survey, room + arena.spare_bytes(), shape.cost(),
               [&](const Usage& usage, const LeaseRecord& /*lease*/) { return arena.gain_from(usage); });
}

}  // namespace shmbroker::core
