#include "core/arena.hpp"

#include <algorithm>

#include "proto/crash_point.hpp"
#include "proto/size_classes.hpp"
#include "proto/transitions.hpp"

namespace shmbroker::core {
namespace {

using proto::Obstacle;
using proto::Phase;
using proto::relaxed;

/// A waiter has this long to pick up its lease. One that is stopped then loses it to the next.
constexpr std::chrono::milliseconds fresh_time{100};
/// With the session's size, these bound its state however small its leases are.
constexpr std::size_t max_leases = 1U << 18U;
constexpr std::size_t max_pieces = 1U << 20U;

/// This is how a client learns to drop a lease.
void disown_tickets(proto::Control control, const LeaseRecord& lease) {
  for (std::uint32_t slot = 0; slot < lease.slots; ++slot)
    control.ticket(lease.first_ticket + slot).lease.store(0, relaxed);
}

MemoryId memory_of(const LeaseRecord& lease) { return proto::Address::Memory::get32(lease.extent.offset); }
std::uint64_t whole_cost(const LeaseRecord& lease) {
  return lease.extent.size + lease.slots * sizeof(proto::Ticket);
}
std::size_t count_kept(const LeaseRecord& lease) { return lease.kept ? lease.kept->size() / 2 : 0; }

}  // namespace

Arena::Arena(Context& context)
    : context_(context),
      store_(context.store),
      payload_(store_, {0, tickets_base}),
      tickets_(store_, extent_of(0, proto::max_tickets)),
      charge_(context.accounts, context.uid(), Resource::bytes, 0) {
  for (const auto& [id, memory] : store_.memories) {
    if (is_segment(memory)) add_segment(memory);
  }
  tickets_.release(extent_of(0, proto::max_tickets));
  // Release 1.0.0 records only the limit.
  if (tickets_.committed().total() == 0) tickets_.add_pages(extent_of(0, store_.session().ticket_limit));
  for (const auto& [id, client] : store_.clients) {
    if (client.reserve.size == 0) continue;
    payload_.occupy(client.reserve);
    reserves_[id].add(client.reserve);
  }
  for (const auto& [id, lease] : store_.leases) {
    index(id, lease);
    roll_back(lease, lease.slots);
  }
  publish();
}

void Arena::add_segment(const MemoryRecord& segment) {
  const std::uint64_t size = proto::round_up(segment.size, proto::page_size);
  payload_.release({proto::Address::of(segment.id), size});
  size_ += size;
  is_pinned_ = segment.prefault;
}

bool Arena::is_in_annex(const LeaseRecord& lease) const {
  return memory_of(lease) >= proto::max_segments && !store_.memories.at(memory_of(lease)).is_added;
}

Fit Arena::fit(ClientId client, Shape shape) const {
  const std::uint64_t bytes = shape.bytes();
  if (client != nobody) {
    const auto& cap = store_.clients.at(client).cap;
    if (cap && leased_by(client) + bytes > proto::round_up(*cap, proto::page_size)) return {Obstacle::cap};
  }
  std::optional<std::uint64_t> offset;
  if (const auto reserve = reserves_.find(client);
      reserve != reserves_.end() && bytes != 0 && !shape.in_annex)
    offset = reserve->second.best_fit(bytes, space_of(shape.segment));
  const bool reserved = offset.has_value();
  if (!offset) offset = place(shape);
  if (!offset) return {Obstacle::space};
  const auto first = tickets_.place(shape.slots * sizeof(proto::Ticket), extent_of(0, proto::max_tickets));
  if (!first || store_.leases.size() >= max_leases) return {Obstacle::tickets};

  Fit fit{.extent = {*offset, bytes}, .first_ticket = ticket_at(*first)};
  fit.new_bytes =
      payload_.missing_pages(fit.extent) + tickets_.missing_pages(extent_of(fit.first_ticket, shape.slots));
  if (reserved) return fit;  // a reserve is a promise, so its tickets may overdraw the account
  fit.obstacle = context_.obstacle_to(fit.new_bytes, bytes == 0);
  return fit;
}

/// Outside the reserves.
std::optional<std::uint64_t> Arena::place(Shape shape) const {
  if (shape.bytes() == 0) return 0;
  const Extent space = space_of(shape.segment);
  if ((shape.in_annex || !annexes_.empty()) &&
      payload_.free().overlap(space) < annexed_bytes(shape.segment) + shape.bytes())
    return std::nullopt;
  if (shape.in_annex) return proto::Address::of(store_.memories.vacancy(proto::max_segments));
  return payload_.place(shape.bytes(), space);
}

LeaseId Arena::lend(EndpointId endpoint, Shape shape, const Fit& fit) {
  const MemoryId memory = proto::Address::Memory::get32(fit.extent.offset);
  if (shape.in_annex) {
    create_memory(context_.host, store_, memory,
                  {.size = fit.extent.size,
                   .prefault = true,
                   .numa_node = store_.memories.at(shape.segment).numa_node,
                   .annex_of = shape.segment});
  } else {
    payload_.add_pages(fit.extent);
  }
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
                .region = lessee.role == proto::Role::creator ? std::optional(lessee.memory) : std::nullopt,
                .group = shape.group,
                .span = shape.span,
                .is_exact = shape.slot_size > proto::largest_classed + proto::page_size &&
                            store_.clients.at(lessee.client).revision >= 2});
  tickets_.add_pages(extent_of(fit.first_ticket, shape.slots));
  std::uint32_t& ticket_limit = store_.edit_session().ticket_limit;
  ticket_limit = std::max(ticket_limit, fit.first_ticket + shape.slots);
  protected_until_ = fresh_until_[endpoint] = context_.node.now() + fresh_time;
  save_pages();
  store_.commit();
  if (shape.in_annex) context_.control.memory(memory).serial.store(store_.memories.at(memory).serial);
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
  release(lease, pieces_of(lease));
  tickets_.release(extent_of(lease.first_ticket, lease.slots));
  if (lease.endpoint != nobody) costs_[{lease.endpoint, lease.group}] -= whole_cost(lease);
  pieces_ -= count_kept(lease);
  annexes_.erase(memory_of(lease));
  by_ticket_.erase(lease.first_ticket);
  retired_.erase(id);
  busy_slot_.erase(id);
  store_.leases.erase(id);
  store_.commit();
  disown_tickets(context_.control, lease);
  publish();
  return true;
}

void Arena::reclaim(LeaseId id) {
  if (is_protected(id) || (is_idle(id) && revoke(id))) return;
  const LeaseRecord& lease = store_.leases.at(id);
  disown_tickets(context_.control, lease);
  proto::fence();  // whoever finds a ticket free after our look at it also finds it disowned
  for (std::uint32_t slot = 0; slot < lease.slots; ++slot)
    proto::Transition::bar(context_.control.ticket(lease.first_ticket + slot));
  proto::crash_point("lease.barred");
  if (lease.endpoint != nobody) retire_lease(id);
  if (const Usage usage = usage_of(id); !usage.is_idle && usage.yield != 0) {
    std::vector<std::uint64_t> kept;
    for (const Extent piece : without(pieces_of(lease), usage.holes))
      kept.insert(kept.end(), {piece.offset, piece.end()});
    release(lease, usage.holes);
    pieces_ += kept.size() / 2 - count_kept(lease);
    store_.leases.edit(id).kept = std::move(kept);
  }
  store_.commit();
  publish();
}

/// Whether its client is about to use it, or a region needs it.
bool Arena::is_protected(LeaseId id) const {
  const LeaseRecord& lease = store_.leases.at(id);
  if (lease.region) return true;
  const auto fresh = fresh_until_.find(lease.endpoint);
  if (fresh == fresh_until_.end() || context_.node.now() >= fresh->second) return false;
  // Two waiters must not take turns revoking what the other has just been granted.
  const proto::EndpointSlot& slot = context_.control.endpoint(lease.endpoint);
  const auto want = proto::Want::unpack(slot.want.load(proto::acquire));
  return want.urgency == proto::Urgency::waiting && !want.is_for(slot.answer.count.load(relaxed)) &&
         slot.answer.lease.load(relaxed) == id;
}

bool Arena::is_idle(LeaseId id) const {
  if (is_protected(id)) return false;
  const LeaseRecord& lease = store_.leases.at(id);
  std::uint32_t& busy = busy_slot_[id];
  for (std::uint32_t tried = 0; tried < lease.slots; ++tried, busy = (busy + 1) % lease.slots) {
    if (proto::state_of(context_.control.ticket(lease.first_ticket + busy)).phase != Phase::free)
      return false;
  }
  return true;
}

Usage Arena::usage_of(LeaseId id, const Passing& is_passing) const {
  const LeaseRecord& lease = store_.leases.at(id);
  Usage usage = measure(context_.control, id, lease, is_passing);
  const bool is_kept = is_protected(id);
  usage.is_idle = usage.is_idle && !is_kept;
  if (is_kept || (!usage.is_idle && (is_in_annex(lease) || pieces_ >= max_pieces))) {
    usage.holes.clear();
    usage.yield = 0;
  }
  return usage;
}

Survey Arena::survey(const Passing& is_passing) const {
  Survey all;
  for (const auto& [id, lease] : store_.leases) all.push_back(usage_of(id, is_passing));
  std::ranges::stable_sort(all, std::greater(), [](const Usage& usage) {
    return std::pair(usage.is_idle, 64 * usage.yield / (usage.yield + usage.footprint + 1));
  });
  return all;
}

Survey Arena::survey_idle() const {
  Survey idle;
  for (const auto& [id, lease] : store_.leases) {
    if (is_idle(id))
      idle.push_back({.lease = id, .holes = pieces_of(lease), .yield = total_of(pieces_of(lease))});
  }
  return idle;
}

ExtentSet Arena::obtainable(ClientId reserve_of, const Survey& survey) const {
  if (reserve_of != nobody && !reserves_.contains(reserve_of)) return {};
  ExtentSet space = reserve_of == nobody ? payload_.free() : reserves_.at(reserve_of);
  for (const Usage& usage : survey) {
    const LeaseRecord& lease = store_.leases.at(usage.lease);
    if (is_in_annex(lease) || reserve_around(lease) != reserve_of) continue;
    for (const Extent hole : usage.holes) space.add(hole);
  }
  return space;
}

/// Those that have just retired, and a few others in turn. Thrift comes to all of them once a second.
void Arena::collect_retired() {
  constexpr std::uint64_t tickets_per_call = 1U << 16U;
  for (std::size_t left = std::min<std::size_t>(retired_.size(), 16); left > 0; --left) {
    const auto next = retired_.upper_bound(next_retired_);
    newly_retired_.push_back(next_retired_ = next == retired_.end() ? *retired_.begin() : *next);
  }
  std::uint64_t tickets = 0;
  for (const LeaseId id : std::exchange(newly_retired_, {})) {
    if (tickets >= tickets_per_call || !retired_.contains(id) || !is_idle(id)) continue;
    tickets += store_.leases.at(id).slots + 256;  // and the commit
    revoke(id);
  }
}

void Arena::retire(EndpointId endpoint) {
  for (const LeaseId id : store_.leases.with(By::endpoint, endpoint)) retire_lease(id);
  costs_.erase(costs_.lower_bound({endpoint, 0}), costs_.lower_bound({endpoint + 1, 0}));
}

void Arena::retire_lease(LeaseId id) {
  LeaseRecord& lease = store_.leases.edit(id);
  costs_[{lease.endpoint, lease.group}] -= whole_cost(lease);
  lease.endpoint = nobody;
  retired_.insert(id);
  newly_retired_.push_back(id);
}

void Arena::set_reserve(ClientId client, Extent extent) {
  store_.clients.edit(client).reserve = extent;
  payload_.occupy(extent);
  payload_.add_pages(extent);
  reserves_[client].add(extent);
  save_pages();
  publish();
}

void Arena::forget(ClientId client) {
  if (const auto reserve = reserves_.extract(client)) {
    for (const Extent extent : reserve.mapped().extents()) payload_.release(extent);
  }
  for (const LeaseId id : store_.leases.with(By::client, client)) store_.leases.edit(id).client = nobody;
  leased_.erase(client);
  publish();
}

ClientId Arena::reserve_around(const LeaseRecord& lease) const {
  const bool inside = lease.extent.size != 0 && reserves_.contains(lease.client) &&
                      store_.clients.at(lease.client).reserve.contains(lease.extent.offset);
  return inside ? lease.client : nobody;
}

MemoryId Arena::segment_of(const LeaseRecord& lease) const {
  return store_.memories.at(memory_of(lease)).annex_of.value_or(memory_of(lease));
}

const LeaseRecord* Arena::lease_of(TicketId ticket) const {
  const auto after = by_ticket_.upper_bound(ticket);
  if (after == by_ticket_.begin()) return nullptr;
  const LeaseRecord& lease = store_.leases.at(std::prev(after)->second);
  return ticket - lease.first_ticket < lease.slots ? &lease : nullptr;
}

std::uint64_t Arena::leased_by(ClientId client) const {
  const auto found = leased_.find(client);
  return found == leased_.end() ? 0 : found->second;
}

std::uint64_t Arena::cost_of(EndpointId endpoint, std::uint32_t group) const {
  const auto found = costs_.find({endpoint, group});
  return found == costs_.end() ? 0 : found->second;
}

bool Arena::can_annex(ClientId client) const {
  // Half of the ids stay for regions.
  return client != nobody && store_.clients.at(client).revision != 0 && !is_pinned_ &&
         annexes_.size() < proto::max_memories / 2 &&
         store_.memories.vacancy(proto::max_segments) < proto::max_memories &&
         context_.accounts.user_room(context_.uid(), Resource::fds) != 0 &&
         context_.accounts.node_room(Resource::fds) != 0;
}

std::uint64_t Arena::annexed_bytes(std::optional<MemoryId> segment) const {
  std::uint64_t bytes = 0;
  for (const auto& [id, lease] : annexes_) {
    const MemoryRecord& annex = store_.memories.at(id);
    if (!segment || annex.annex_of == segment) bytes += annex.size;
  }
  return bytes;
}

void Arena::index(LeaseId id, const LeaseRecord& lease) {
  const ClientId owner = reserve_around(lease);
  for (const Extent piece : pieces_of(lease)) {
    owner == nobody ? payload_.occupy(piece) : reserves_.at(owner).remove(piece);
    if (lease.client != nobody) leased_[lease.client] += piece.size;
  }
  tickets_.occupy(extent_of(lease.first_ticket, lease.slots));
  by_ticket_[lease.first_ticket] = id;
  pieces_ += count_kept(lease);
  if (is_in_annex(lease)) annexes_[memory_of(lease)] = id;
  if (lease.endpoint == nobody) {
    retired_.insert(id);
  } else {
    costs_[{lease.endpoint, lease.group}] += whole_cost(lease);
  }
}

/// An annex goes with its lease, as a region without a creator does.
void Arena::release(const LeaseRecord& lease, const std::vector<Extent>& pieces) {
  if (lease.client != nobody) leased_[lease.client] -= total_of(pieces);
  if (is_in_annex(lease)) return;
  const ClientId owner = reserve_around(lease);
  for (const Extent piece : pieces)
    owner == nobody ? payload_.release(piece) : reserves_.at(owner).add(piece);
}

void Arena::roll_back(const LeaseRecord& lease, std::uint32_t slots) {
  for (std::uint32_t slot = 0; slot < slots; ++slot)
    proto::Transition::restore(context_.control.ticket(lease.first_ticket + slot));
}

void Arena::save_pages() {
  payload_.save();
  tickets_.save();
}

void Arena::publish() {
  const std::uint64_t annexed = annexed_bytes();
  charge_.set(payload_.committed().total() + tickets_.committed().total() + annexed);
  context_.control.header().unleased_bytes.store(payload_.free().total() - annexed, relaxed);
}

}  // namespace shmbroker::core
