#include "core/lender.hpp"

#include <algorithm>

#include "proto/crash_point.hpp"
#include "proto/size_classes.hpp"

namespace shmbroker::core {
namespace {

using proto::Obstacle;
using proto::relaxed;

constexpr std::uint64_t first_lease_bytes = 16384;
constexpr std::uint64_t first_bare_tickets = 256;
constexpr std::uint64_t max_lease_bytes = std::uint64_t{8} << 20U;
constexpr std::uint64_t max_lease_slots = 16384;
/// One held slot pins a whole lease, so a lease of several slots stays a small share of what it draws on.
constexpr std::uint64_t min_leases_per_space = 64;
constexpr int grants_per_turn = 8;
/// Releases ring for the daemon at most this often, and looking for room takes at most a fifth of its time.
constexpr std::chrono::milliseconds pressing_interval{1};

constexpr std::chrono::milliseconds earmark_delay{20};
/// After that, what was kept goes to whoever can use it, in case the messages in it wait for one of those.
constexpr std::chrono::seconds earmark_life{2};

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

std::optional<TimePoint> Lender::serve(const Shed& shed) {
  const TimePoint start = context_.node.now();
  proto::Word64& pressure = context_.control.header().pressure;
  std::vector<Request> waiting;
  int grants = 0;
  const std::vector<Request> requests = gather();
  if (start >= earmark_.until || std::ranges::count(requests, earmark_.endpoint, &Request::endpoint) == 0)
    earmark_ = {};
  for (const Request& request : requests) {
    if (grants == grants_per_turn) return start;
    if (grant(request)) {
      ++grants;
    } else if (request.want.urgency == proto::Urgency::waiting) {
      waiting.push_back(request);
    } else {
      answer(request, 0);
    }
  }
  if (waiting.empty()) {
    if (pressure.load(relaxed) != 0) pressure.store(0, relaxed);
    return std::nullopt;
  }
  if (start < next_pressing_) return next_pressing_;

  pressure.store(static_cast<std::uint64_t>(start.time_since_epoch().count()) | 1U, relaxed);
  proto::fence();  // pairs with Transition::release: either that release sees the pressure, or we see its
                   // slot
  bool again = false;
  for (const Request& request : waiting) {
    const Relief relief = press(request, shed);
    if (relief == Relief::partial) return start;
    again = again || relief == Relief::made;
    if (relief == Relief::none) mark_for(request, start);
  }
  const TimePoint end = context_.node.now();
  next_pressing_ = end + std::max<TimePoint::duration>(pressing_interval, 4 * (end - start));
  if (again) return next_pressing_;
  // Time alone can end a fresh lease's protection, and start or end an earmark.
  std::optional<TimePoint> next;
  for (const TimePoint time :
       {arena_.protected_until(), waiting.back().since + earmark_delay, earmark_.until}) {
    if (time > start) next = std::min(next.value_or(time), time);
  }
  return next;
}

bool Lender::afford(std::uint64_t bytes, const Purpose& purpose) {
  const Obstacle obstacle = context_.obstacle_to(bytes, purpose.may_overdraw);
  if (obstacle == Obstacle::none) return true;
  const Relief relief =
      treasurer_.relieve(arena_, context_.uid(), {.obstacle = obstacle, .new_bytes = bytes});
  if (relief == Relief::made || relief == Relief::partial) return false;
  const Limits& limits = context_.accounts.limits();
  const bool quota = obstacle == Obstacle::quota;
  proto::refuse(Errc::limit_exceeded, purpose.needs, " ", proto::format_size(bytes),
                ", which does not fit in what is left of ",
                quota ? "the user's quota of " : "the node's budget of ",
                proto::format_size(quota ? limits.of(context_.uid())[Resource::bytes] : limits.budget), "; ",
                purpose.remedy, ", release messages, or raise that limit");
}

/// The least that serves a Want: whole pages, cut into as many slots as they take.
Shape Lender::smallest_for(const Request& request) const {
  const std::uint64_t size = request.want.size;
  if (size == proto::Want::bare) return {0, proto::page_size / sizeof(proto::Ticket)};
  const std::uint64_t slot = std::min(proto::slot_size_for(size),
                                      proto::round_up(std::max<std::uint64_t>(size, 1), proto::page_size));
  return {slot, static_cast<std::uint32_t>(std::max<std::uint64_t>(proto::page_size / slot, 1)),
          context_.store.endpoints.at(request.endpoint).memory};
}

/// Keeps or chooses the earmark. `oldest` has just failed to get room.
void Lender::mark_for(const Request& oldest, TimePoint now) {
  if (earmark_.endpoint != nobody || now < oldest.since + earmark_delay) return;
  const ClientId client = context_.store.endpoints.at(oldest.endpoint).client;
  const Shape shape = smallest_for(oldest);
  // A stream that waits for its own slots needs no help.
  if (arena_.fit(client, shape).obstacle != Obstacle::space ||
      arena_.has_flowing_slot(oldest.endpoint, shape.slot_size))
    return;
  if (const auto offset = arena_.flowing().best_fit(shape.bytes(), space_of(shape.segment))) {
    earmark_ = {oldest.endpoint, {*offset, shape.bytes()}, now + earmark_life};
    arena_.retire(earmark_.extent);
  }
}

Extent Lender::off_limits(EndpointId endpoint) const {
  return endpoint == earmark_.endpoint ? Extent{} : earmark_.extent;
}

/// The Wants that await an answer, oldest first.
std::vector<Lender::Request> Lender::gather() {
  std::vector<Request> requests;
  std::map<EndpointId, Request> arrivals;
  for (const auto& [id, endpoint] : context_.store.endpoints) {
    const proto::EndpointSlot& slot = context_.control.endpoint(id);
    const std::uint64_t word = slot.want.load(proto::acquire);
    const auto want = proto::Want::unpack(word);
    if (want.urgency == proto::Urgency::none || !want.is_for(slot.answer.count.load(relaxed)) ||
        context_.dead.contains(endpoint.client)) {
      continue;
    }
    const bool may_allocate =
        endpoint.role != proto::Role::creator && want.size <= context_.store.session().size;
    if ((want.size != proto::Want::bare && !may_allocate) || want.urgency > proto::Urgency::waiting) {
      throw Corruption("a request for memory is impossible");
    }
    const auto known = arrivals_.find(id);
    const bool same = known != arrivals_.end() && known->second.want.nonce == want.nonce;
    requests.push_back(arrivals[id] = {same ? known->second.since : context_.node.now(), id, word, want});
  }
  arrivals_ = std::move(arrivals);
  std::ranges::stable_sort(requests, {}, &Request::since);
  return requests;
}

/// Doubles the endpoint's slots of that size, or adds as many as fit.
bool Lender::grant(const Request& request) {
  const Shape smallest = smallest_for(request);
  if (smallest.slot_size == 0) {
    const std::uint64_t tickets =
        std::clamp(arena_.slots_of(request.endpoint, 0), first_bare_tickets, max_lease_slots);
    return try_grant(request, {0, static_cast<std::uint32_t>(tickets)}) || try_grant(request, smallest);
  }
  const ClientId client = context_.store.endpoints.at(request.endpoint).client;
  const ClientRecord& record = context_.store.clients.at(client);
  const std::uint64_t size = context_.store.memories.at(smallest.segment).size;
  std::uint64_t space = std::min(record.cap.value_or(size), size);
  if (record.reserve.size >= std::max<std::uint64_t>(request.want.size, 1))
    space = std::min(space, record.reserve.size);
  const std::uint64_t most_bytes = std::min(
      {max_lease_bytes, space / min_leases_per_space, (arena_.unleased_bytes() + record.reserve.size) / 4});
  const std::uint64_t slot = staggered_slot(request.want.size, most_bytes);
  std::uint64_t slots = std::max(arena_.slots_of(request.endpoint, slot), first_lease_bytes / slot);
  slots = std::max<std::uint64_t>(std::min({slots, most_bytes / slot, max_lease_slots}), 1);

  for (; slots > 0; slots /= 2) {
    if (try_grant(request, {slot, static_cast<std::uint32_t>(slots), smallest.segment})) return true;
  }
  return try_grant(request, smallest);
}

bool Lender::try_grant(const Request& request, Shape shape) {
  if (shape.slot_size != 0) shape.slots = static_cast<std::uint32_t>(shape.bytes() / shape.slot_size);
  const Fit fit =
      arena_.fit(context_.store.endpoints.at(request.endpoint).client, shape, off_limits(request.endpoint));
  if (fit.obstacle == Obstacle::none) answer(request, arena_.lend(request.endpoint, shape, fit));
  return fit.obstacle == Obstacle::none;
}

Relief Lender::press(const Request& request, const Shed& shed) {
  Relief relief = Relief::made;
  const ClientId client = context_.store.endpoints.at(request.endpoint).client;
  const Fit fit = make_room(client, smallest_for(request), relief, off_limits(request.endpoint));
  if (relief == Relief::none && shed(fit.obstacle == Obstacle::cap ? client : nobody)) return Relief::partial;
  if (relief == Relief::made) grant(request);
  if (relief == Relief::none || relief == Relief::never)
    explain(request, fit.obstacle, relief == Relief::never);

  if (relief == Relief::never) answer(request, 0);
  return relief;
}

Fit Lender::make_room(ClientId client, Shape shape, Relief& relief, Extent avoid) {
  // One round for each obstacle, and some for clients that win the race for an idle lease.
  constexpr int rounds = 8;
  Fit fit = arena_.fit(client, shape, avoid);
  relief = Relief::made;
  for (int round = 0; fit.obstacle != Obstacle::none; ++round) {
    relief = round == rounds ? Relief::none : relieve(client, shape, fit, avoid);
    if (relief != Relief::made) break;
    fit = arena_.fit(client, shape, avoid);
  }
  return fit;
}

Relief Lender::relieve(ClientId client, Shape shape, const Fit& fit, Extent avoid) {
  const auto clear_within = [&](ClientId reserve_of) {
    ExtentSet space = arena_.obtainable(reserve_of);
    space.remove(avoid);
    const auto offset = space.best_fit(shape.bytes(), space_of(shape.segment));
    if (offset) arena_.clear({*offset, shape.bytes()});
    return offset.has_value();
  };
  if (fit.obstacle != Obstacle::cap && fit.obstacle != Obstacle::tickets) {
    if (client != nobody && shape.slot_size != 0 && clear_within(client)) return Relief::made;
    if (fit.obstacle == Obstacle::space) return clear_within(nobody) ? Relief::made : Relief::none;
    return treasurer_.relieve(arena_, context_.uid(), fit);
  }

  std::vector<LeaseId> idle;
  for (const auto& [id, lease] : context_.store.leases) {
    if ((fit.obstacle == Obstacle::tickets || lease.client == client) && arena_.is_idle(id))
      idle.push_back(id);
  }
  for (const LeaseId id : idle) {
    arena_.revoke(id);
    if (arena_.fit(client, shape, avoid).obstacle != fit.obstacle) return Relief::made;
  }
  return Relief::none;
}

void Lender::answer(const Request& request, LeaseId lease) {
  proto::Answer& answer = context_.control.endpoint(request.endpoint).answer;
  answer.want.store(request.word, relaxed);
  answer.lease.store(lease, relaxed);
  if (const LeaseRecord* record = context_.store.leases.find(lease)) {
    answer.offset.store(record->extent.offset, relaxed);
    answer.slot_size.store(record->slot_size, relaxed);
    answer.first_ticket.store(record->first_ticket, relaxed);
    answer.slots.store(record->slots, relaxed);
  }
  proto::crash_point("lease.answering");
  answer.count.store(answer.count.load(relaxed) + 1, proto::release);  // pairs with Pool::read_answer
  proto::crash_point("lease.answered");
  arrivals_.erase(request.endpoint);
  context_.wake(request.endpoint);
}

void Lender::explain(const Request& request, Obstacle obstacle, bool refused) {
  const ClientId client = context_.store.endpoints.at(request.endpoint).client;
  std::uint64_t free = 0;
  std::uint64_t largest = 0;
  for (const ClientId reserve_of : {ClientId{nobody}, client}) {
    for (const Extent hole : arena_.obtainable(reserve_of).within(space_of(smallest_for(request).segment))) {
      free += hole.size;
      largest = std::max(largest, hole.size);
    }
  }
  const Limits& limits = context_.accounts.limits();
  std::uint64_t limit = context_.store.clients.at(client).cap.value_or(0);
  if (obstacle == Obstacle::quota) limit = limits.of(context_.uid())[Resource::bytes];
  if (obstacle == Obstacle::budget) limit = limits.budget;

  proto::Shortage& shortage = context_.control.endpoint(request.endpoint).shortage;
  shortage.free_bytes.store(free, relaxed);
  shortage.largest_free.store(largest, relaxed);
  shortage.limit.store(limit, relaxed);
  shortage.refused.store(refused ? 1 : 0, relaxed);
  shortage.obstacle.store(static_cast<std::uint32_t>(obstacle), relaxed);
  if (shortage.want.exchange(request.word) != request.word) context_.wake(request.endpoint);
}

}  // namespace shmbroker::core
