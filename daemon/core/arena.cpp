#include "core/arena.hpp"

#include <algorithm>

#include "proto/crash_point.hpp"
#include "proto/sharing.hpp"

namespace shmbroker::core {
namespace {

using proto::Obstacle;
using proto::Phase;
using proto::relaxed;

/// A waiter has this long to pick up its lease. One that is stopped then loses it to the next.
constexpr std::chrono::milliseconds fresh_time{100};
/// With the session's size, this bounds its state however small its leases are.
constexpr std::size_t max_leases = 1U << 18U;

/// This is how a client learns to drop a lease.
void disown_tickets(proto::Control control, const LeaseRecord& lease) {
  for (std::uint32_t slot = 0; slot < lease.slots; ++slot)
    control.ticket(lease.first_ticket + slot).lease.store(0, relaxed);
}

}  // namespace

Arena::Arena(Context& context)
    : context_(context),
      store_(context.store),

      charge_(context.accounts, context.uid(), Resource::bytes, 0) {
  for (const MemoryRecord& segment : segments_of(store_)) {
    unleased_.add({proto::Address::of(segment.id), proto::round_up(segment.size, proto::page_size)});
    is_pinned_ = segment.prefault;
  }
  size_ = unleased_.total();
  for (const auto& [id, pages] : store_.pages) {
    for (const Extent extent : pages.committed) committed_.add(extent);
  }
  for (const auto& [id, client] : store_.clients) {
    if (client.reserve.size == 0) continue;
    unleased_.remove(client.reserve);
    reserves_[id].add(client.reserve);
  }
  for (const auto& [id, lease] : store_.leases) {
    index(id, lease);
    roll_back(lease, lease.slots);
  }
  publish();
}

Fit Arena::fit(ClientId client, Shape shape, Extent avoid) const {
  const std::uint64_t bytes = shape.bytes();
  if (client != nobody) {
    const auto& cap = store_.clients.at(client).cap;
    if (cap && leased_by(client) + bytes > proto::round_up(*cap, proto::page_size)) return {Obstacle::cap};
  }
  const Extent space = space_of(shape.segment);
  std::optional<std::uint64_t> offset;
  if (const auto reserve = reserves_.find(client); reserve != reserves_.end() && bytes != 0) {
    offset = reserve->second.best_fit(bytes, space);
  }
  const bool reserved = offset.has_value();
  if (bytes == 0) offset = 0;
  if (!offset && avoid.size == 0) offset = unleased_.best_fit(bytes, space);
  if (!offset && avoid.size != 0) {
    ExtentSet allowed = unleased_;
    allowed.remove(avoid);
    offset = allowed.best_fit(bytes, space);
  }
  if (!offset) return {Obstacle::space};
  const auto first = free_tickets_.best_fit(shape.slots);
  if (!first || store_.leases.size() >= max_leases) return {Obstacle::tickets};

  Fit fit{.extent = {*offset, bytes}, .first_ticket = static_cast<TicketId>(*first)};
  const std::uint64_t limit = store_.session().ticket_limit;
  fit.new_bytes = bytes - committed_.overlap(fit.extent) +
                  (std::max(*first + shape.slots, limit) - limit) * sizeof(proto::Ticket);
  if (reserved) return fit;  // a reserve is a promise, so its tickets may overdraw the account
  fit.obstacle = context_.obstacle_to(fit.new_bytes, bytes == 0);
  return fit;
}

LeaseId Arena::lend(EndpointId endpoint, Shape shape, const Fit& fit) {
  const LeaseId id = store_.take_serial();
  for (std::uint32_t slot = 0; slot < shape.slots; ++slot) {
    proto::Ticket& ticket = context_.control.ticket(fit.first_ticket + slot);
    proto::set_kind(ticket, shape.slot_size == 0 ? proto::Kind::blank : proto::Kind::slot);
    ticket.lease.store(id, relaxed);
    ticket.endpoint.store(static_cast<std::uint16_t>(endpoint), relaxed);
    proto::Transition::lend(ticket, store_.session().generation_floor);
  }
  proto::crash_point("lease.prepared");
  const EndpointRecord& lessee = store_.endpoints.at(endpoint);
  index(id, store_.leases.edit(id) = {
                .client = lessee.client,
                .endpoint = endpoint,
                .extent = fit.extent,
                .slot_size = shape.slot_size,
                .first_ticket = fit.first_ticket,
                .slots = shape.slots,
                .region = lessee.role == proto::Role::creator ? std::optional(lessee.memory) : std::nullopt});
  std::uint32_t& ticket_limit = store_.edit_session().ticket_limit;
  ticket_limit = std::max(ticket_limit, fit.first_ticket + shape.slots);
  note_committed(fit.extent);
  protected_until_ = fresh_until_[endpoint] = context_.node.now() + fresh_time;
  store_.commit();
  publish();
  return id;
}

bool Arena::revoke(LeaseId id) {
  const LeaseRecord lease = store_.leases.at(id);
  for (std::uint32_t slot = 0; slot < lease.slots; ++slot) {
    if (!proto::Transition::revoke(context_.control.ticket(lease.first_ticket + slot))) {
      busy_slot_[id] = slot;
      roll_back(lease, slot);
      // It may have looked for a free slot while these were withheld.
      if (lease.endpoint != nobody) context_.wake(lease.endpoint);
      return false;
    }
    proto::crash_point("lease.revoking");
  }
  space_around(lease).add(lease.extent);
  free_tickets_.add({lease.first_ticket, lease.slots});
  if (lease.extent.size != 0) by_offset_.erase(lease.extent.offset);
  if (lease.client != nobody) leased_[lease.client] -= lease.extent.size;
  if (lease.endpoint != nobody) slots_[{lease.endpoint, lease.slot_size}] -= lease.slots;
  retired_.erase(id);
  busy_slot_.erase(id);
  store_.leases.erase(id);
  store_.commit();
  disown_tickets(context_.control, lease);
  publish();
  return true;
}

bool Arena::is_idle(LeaseId id) const {
  const LeaseRecord& lease = store_.leases.at(id);
  if (lease.region) return false;
  if (const auto fresh = fresh_until_.find(lease.endpoint);
      fresh != fresh_until_.end() && context_.node.now() < fresh->second) {
    // Two waiters must not take turns revoking what the other has just been granted.
    const proto::EndpointSlot& slot = context_.control.endpoint(lease.endpoint);
    const auto want = proto::Want::unpack(slot.want.load(proto::acquire));
    if (want.urgency == proto::Urgency::waiting && !want.is_for(slot.answer.count.load(relaxed)) &&
        slot.answer.lease.load(relaxed) == id) {
      return false;
    }
  }
  std::uint32_t& busy = busy_slot_[id];
  for (std::uint32_t tried = 0; tried < lease.slots; ++tried, busy = (busy + 1) % lease.slots) {
    if (proto::state_of(context_.control.ticket(lease.first_ticket + busy)).phase != Phase::free)
      return false;
  }
  return true;
}

void Arena::collect_retired() {
  constexpr std::uint64_t tickets_per_call = 1U << 16U;  // the rest waits for the next call, or for pressure
  std::uint64_t tickets = 0;
  for (auto next = retired_.begin(); next != retired_.end() && tickets < tickets_per_call;) {
    const LeaseId id = *next++;
    if (!is_idle(id)) continue;
    tickets += store_.leases.at(id).slots + 256;  // and the commit
    revoke(id);
  }
}

void Arena::retire(EndpointId endpoint) {
  for (const auto& [id, lease] : store_.leases) {
    if (lease.endpoint == endpoint) retire_lease(id);
  }
  slots_.erase(slots_.lower_bound({endpoint, 0}), slots_.lower_bound({endpoint + 1, 0}));
}

void Arena::retire(Extent extent) {
  for (auto next = by_offset_.lower_bound(extent.offset);
       next != by_offset_.end() && next->first < extent.end(); ++next) {
    const LeaseRecord& lease = store_.leases.at(next->second);
    if (lease.endpoint != nobody) retire_lease(next->second);
    disown_tickets(context_.control, lease);
  }
  store_.commit();
}

void Arena::retire_lease(LeaseId id) {
  LeaseRecord& lease = store_.leases.edit(id);
  slots_[{lease.endpoint, lease.slot_size}] -= lease.slots;
  lease.endpoint = nobody;
  retired_.insert(id);
}

void Arena::set_reserve(ClientId client, Extent extent) {
  store_.clients.edit(client).reserve = extent;
  unleased_.remove(extent);
  reserves_[client].add(extent);
  note_committed(extent);
  publish();
}

void Arena::forget(ClientId client) {
  if (const auto reserve = reserves_.extract(client)) {
    for (const Extent extent : reserve.mapped().extents()) unleased_.add(extent);
  }
  for (const auto& [id, lease] : store_.leases) {
    if (lease.client == client) store_.leases.edit(id).client = nobody;
  }
  leased_.erase(client);
  publish();
}

ExtentSet Arena::obtainable(ClientId reserve_of) const {
  if (reserve_of != nobody && !reserves_.contains(reserve_of)) return {};
  ExtentSet space = reserve_of == nobody ? unleased_ : reserves_.at(reserve_of);
  for (const auto& [id, lease] : store_.leases) {
    if (lease.extent.size != 0 && reserve_around(lease) == reserve_of && is_idle(id)) space.add(lease.extent);
  }
  return space;
}

ExtentSet Arena::flowing() const {
  const std::set<TicketId> held = held_buffers();
  ExtentSet space = unleased_;
  for (const auto& [id, lease] : store_.leases) {
    if (lease.extent.size != 0 && reserve_around(lease) == nobody && is_flowing(lease, held))
      space.add(lease.extent);
  }
  return space;
}

bool Arena::has_flowing_slot(EndpointId endpoint, std::uint64_t size) const {
  const std::set<TicketId> held = held_buffers();
  return std::ranges::any_of(store_.leases, [&](const auto& entry) {
    const LeaseRecord& lease = entry.second;
    return lease.endpoint == endpoint && lease.slot_size >= size && lease.slot_size <= size + size / 4 &&
           is_flowing(lease, held);
  });
}

std::set<TicketId> Arena::held_buffers() const {
  std::set<TicketId> held;
  for (const auto& [lease_id, lease] : store_.leases) {
    for (TicketId id = lease.first_ticket; lease.slot_size == 0 && id < lease.first_ticket + lease.slots;
         ++id) {
      const Phase phase = proto::state_of(context_.control.ticket(id)).phase;
      if (phase == Phase::allocated || phase == Phase::taken)
        held.insert(proto::buffer_of(context_.control, id));
    }
  }
  return held;
}

bool Arena::is_flowing(const LeaseRecord& lease, const std::set<TicketId>& held) const {
  for (TicketId id = lease.first_ticket; id < lease.first_ticket + lease.slots; ++id) {
    const proto::Ticket& ticket = context_.control.ticket(id);
    const Phase phase = proto::state_of(ticket).phase;
    if (phase == Phase::allocated || phase == Phase::taken ||
        held.contains(phase == Phase::part ? proto::head_of(ticket) : id))
      return false;
  }
  return true;
}

void Arena::clear(Extent extent) {
  for (auto next = by_offset_.lower_bound(extent.offset);
       next != by_offset_.end() && next->first < extent.end();) {
    revoke((next++)->second);
  }
}

void Arena::pin() {
  for (const Extent extent : unleased_.extents()) note_committed(extent);
  store_.commit();
  publish();
}

std::uint64_t Arena::leased_by(ClientId client) const {
  const auto found = leased_.find(client);
  return found == leased_.end() ? 0 : found->second;
}

std::uint64_t Arena::slots_of(EndpointId endpoint, std::uint64_t slot_size) const {
  const auto found = slots_.find({endpoint, slot_size});
  return found == slots_.end() ? 0 : found->second;
}

void Arena::index(LeaseId id, const LeaseRecord& lease) {
  space_around(lease).remove(lease.extent);
  free_tickets_.remove({lease.first_ticket, lease.slots});
  if (lease.extent.size != 0) by_offset_[lease.extent.offset] = id;
  if (lease.client != nobody) leased_[lease.client] += lease.extent.size;
  if (lease.endpoint == nobody) {
    retired_.insert(id);
  } else {
    slots_[{lease.endpoint, lease.slot_size}] += lease.slots;
  }
}

ClientId Arena::reserve_around(const LeaseRecord& lease) const {
  const bool inside = lease.extent.size != 0 && reserves_.contains(lease.client) &&
                      store_.clients.at(lease.client).reserve.contains(lease.extent.offset);
  return inside ? lease.client : nobody;
}

ExtentSet& Arena::space_around(const LeaseRecord& lease) {
  const ClientId owner = reserve_around(lease);
  return owner == nobody ? unleased_ : reserves_.at(owner);
}

void Arena::roll_back(const LeaseRecord& lease, std::uint32_t slots) {
  for (std::uint32_t slot = 0; slot < slots; ++slot)
    proto::Transition::restore(context_.control.ticket(lease.first_ticket + slot));
}

void Arena::note_committed(Extent extent) {
  if (committed_.overlap(extent) == extent.size) return;
  committed_.add(extent);
  store_.pages.edit(0).committed = committed_.extents();
}

void Arena::publish() {
  charge_.set(committed_.total() + std::uint64_t{store_.session().ticket_limit} * sizeof(proto::Ticket));
  context_.control.header().unleased_bytes.store(unleased_.total(), relaxed);
}

}  // namespace shmbroker::core
