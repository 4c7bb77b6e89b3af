#include "core/lease_sizes.hpp"

#include "proto/size_classes.hpp"

namespace shmbroker::core {
namespace {

constexpr std::uint64_t first_lease_bytes = 16384;
constexpr std::uint64_t max_lease_bytes = std::uint64_t{8} << 20U;
constexpr std::uint64_t max_lease_slots = 16384;
/// A lease of several messages stays a small share of what it draws on, so that others need not reclaim it.
constexpr std::uint64_t min_leases_per_space = 64;
constexpr std::uint32_t bare_group = proto::size_class_count;

/// Large slots that start at like addresses share a few sets of the TLB and the caches. A page and a line
/// more spreads them, where memory is plentiful and the waste stays within an eighth.
std::uint64_t staggered_slot(std::uint64_t size, std::uint64_t most_bytes) {
  const std::uint64_t slot = proto::slot_size_for(size);
  const std::uint64_t staggered = slot + proto::page_size + proto::slot_alignment;
  const bool pays =
      slot >= proto::least_staggered_slot && 4 * staggered <= most_bytes && staggered <= size + size / 8;
  return pays ? staggered : slot;
}

}  // namespace

Shape LeaseSizes::smallest(EndpointId endpoint, std::uint64_t size) const {
  if (size == proto::Want::bare) return {0, proto::page_size / sizeof(proto::Ticket), 0, bare_group};
  const std::uint64_t slot = std::min(proto::slot_size_for(size),
                                      proto::round_up(std::max<std::uint64_t>(size, 1), proto::page_size));
  return {slot, static_cast<std::uint32_t>(std::max<std::uint64_t>(proto::page_size / slot, 1)),
          context_.store.endpoints.at(endpoint).memory,
          static_cast<std::uint32_t>(uses_blocks(endpoint, size) ? proto::group_of(size)
                                                                 : proto::size_class(size))};
}

std::vector<Shape> LeaseSizes::choices(EndpointId endpoint, std::uint64_t size, std::uint64_t room) {
  const Shape least = smallest(endpoint, size);
  const std::uint64_t present = arena_.cost_of(endpoint, least.group);
  const bool bare = size == proto::Want::bare;
  // A stream of one size keeps one ticket for each message, and so does a session that runs short of them.
  const bool is_mixed = note_size(endpoint, size) && arena_.free_tickets() > proto::max_tickets / 2;
  // Blocks do not reach across leases, so large ones need long leases.
  const std::uint64_t longest =
      std::max(max_lease_bytes, is_mixed ? std::min({16 * size, present / 2, 16 * max_lease_bytes}) : 0);
  const std::uint64_t most = bare ? longest : std::min(longest, share_of_space(endpoint, size));
  Shape shape = least;
  if (!bare) shape.slot_size = is_mixed ? proto::granule_for(size) : staggered_slot(size, most);
  const std::uint64_t span = is_mixed ? (size - 1) / shape.slot_size + 1 : 1;
  shape.span = static_cast<std::uint32_t>(span);
  const std::uint64_t bytes = span * shape.slot_size;
  const std::uint64_t cost = bytes + span * sizeof(proto::Ticket);
  const std::uint64_t wished = std::max(present / cost, first_lease_bytes / (bare ? cost : bytes));
  std::vector<Shape> shapes;
  for (std::uint64_t messages = std::max<std::uint64_t>(
           std::min({wished, most / std::max<std::uint64_t>(bytes, 1), max_lease_slots / span}), 1);
       messages > 0 && (!bare || messages > least.slots); messages /= 2) {
    shape.slots = static_cast<std::uint32_t>(messages * span);
    if (!bare) shape.slots = static_cast<std::uint32_t>(shape.bytes() / shape.slot_size);
    if (shape.cost() <= room) shapes.push_back(shape);
  }
  shapes.push_back(least);
  return shapes;
}

bool LeaseSizes::uses_blocks(EndpointId endpoint, std::uint64_t size) const {
  return size > proto::largest_classed && size != proto::Want::bare &&
         context_.store.clients.at(context_.store.endpoints.at(endpoint).client).revision != 0;
}

/// Whether the endpoint has asked for more than one class of that size's tier.
bool LeaseSizes::note_size(EndpointId endpoint, std::uint64_t size) {
  if (!uses_blocks(endpoint, size)) return false;
  const auto group = static_cast<std::uint32_t>(proto::group_of(size));
  auto& only = only_class_.try_emplace({endpoint, group}, proto::size_class(size)).first->second;
  if (only != proto::size_class(size)) only.reset();
  return !only;
}

std::uint64_t LeaseSizes::share_of_space(EndpointId endpoint, std::uint64_t size) const {
  const EndpointRecord& lessee = context_.store.endpoints.at(endpoint);
  const ClientRecord& client = context_.store.clients.at(lessee.client);
  std::uint64_t space =
      std::min(client.cap.value_or(UINT64_MAX), context_.store.memories.at(lessee.memory).size);
  if (client.reserve.size >= std::max<std::uint64_t>(size, 1)) space = std::min(space, client.reserve.size);
  return std::min(space / min_leases_per_space, (arena_.payload().free().total() + client.reserve.size) / 4);
}

}  // namespace shmbroker::core
