#include "core/lender.hpp"

#include <algorithm>
#include <system_error>

#include "proto/crash_point.hpp"
#include "proto/size_classes.hpp"

namespace shmbroker::core {
namespace {

using proto::Obstacle;
using proto::relaxed;

constexpr int grants_per_turn = 8;
/// Releases ring for the daemon at most this often, and looking for room takes at most a fifth of its time.
constexpr std::chrono::milliseconds pressing_interval{1};

/// Others are held back for a waiter from then on, and that is reconsidered at this interval.
constexpr std::chrono::milliseconds precedence_delay{20};
constexpr std::chrono::milliseconds precedence_interval{50};
constexpr std::uint64_t shared_annex_bytes = std::uint64_t{8} << 20U;

}  // namespace

void Lender::retire(EndpointId endpoint) {
  arena_.retire(endpoint);
  sizes_.forget(endpoint);
  thrift_.forget(endpoint);
  arrivals_.erase(endpoint);
}

std::optional<TimePoint> Lender::serve(const Shed& shed) {
  arena_.collect_retired();
  const std::optional<TimePoint> next = serve_wants(shed);
  survey_.reset();
  return sooner(next, thrift_.tend());
}

std::optional<TimePoint> Lender::serve_wants(const Shed& shed) {
  const TimePoint start = context_.node.now();
  std::vector<Request> waiting;
  int grants = 0;
  const std::vector<Request> requests = gather();
  if (!arrivals_.contains(precedence_.favoured())) precedence_.lift();
  for (const Request& request : requests) {
    const bool is_held_back =
        request.want.size != proto::Want::bare && precedence_.held_back().contains(request.endpoint);
    const Relief relief = is_held_back ? Relief::none : grant(request);
    if (relief == Relief::partial || (relief == Relief::made && ++grants == grants_per_turn)) return start;
    if (relief == Relief::made) continue;
    request.want.urgency == proto::Urgency::waiting ? waiting.push_back(request) : answer(request, 0);
  }
  if (!waiting.empty()) return start < next_pressing_ ? next_pressing_ : press_for(waiting, shed);
  precedence_.reset();
  proto::Word64& pressure = context_.control.header().pressure;
  if (pressure.load(relaxed) != 0) pressure.store(0, relaxed);
  return std::nullopt;
}

std::optional<TimePoint> Lender::press_for(const std::vector<Request>& waiting, const Shed& shed) {
  const TimePoint start = context_.node.now();
  context_.control.header().pressure.store(static_cast<std::uint64_t>(start.time_since_epoch().count()) | 1U,
                                           relaxed);
  proto::fence();  // pairs with Transition::release: either that release sees the pressure, or we see its
                   // slot
  survey_.reset();
  bool again = false;
  std::vector<Precedence::Waiter> failed;
  for (const Request& request : waiting) {
    if (request.want.size != proto::Want::bare && precedence_.held_back().contains(request.endpoint)) {
      explain(request, precedence_.obstacle(), false);
      continue;
    }
    Demand demand;
    const Relief relief = press(request, shed, demand);
    if (relief == Relief::partial) return start;
    again = again || relief == Relief::made;
    if (relief == Relief::none && demand.shape.slot_size != 0 && start >= request.since + precedence_delay)
      failed.push_back({request.endpoint, request.since, demand});
  }
  const std::set<EndpointId> held_before = precedence_.held_back();
  precedence_.choose(failed);
  const TimePoint end = context_.node.now();
  next_pressing_ = end + std::max<TimePoint::duration>(pressing_interval, 4 * (end - start));
  if (again || held_before != precedence_.held_back()) return next_pressing_;
  // Time alone can end a fresh lease's protection, and start or end a precedence.
  std::optional<TimePoint> next;
  if (precedence_.is_watching()) next = start + precedence_interval;
  for (const TimePoint time : {arena_.protected_until(), waiting.back().since + precedence_delay}) {
    if (time > start) next = sooner(next, time);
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

/// The Wants that await an answer, oldest first.
std::vector<Lender::Request> Lender::gather() {
  std::vector<Request> requests;
  std::map<EndpointId, Request> arrivals;
  for (const auto& [id, request] : arrivals_) unread_.insert(id);
  for (const EndpointId id : std::exchange(unread_, {})) {
    if (context_.store.endpoints.find(id) == nullptr) continue;
    const EndpointRecord& endpoint = context_.store.endpoints.at(id);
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

/// Doubles what the endpoint has for that size, or adds as much as fits.
Relief Lender::grant(const Request& request) {
  const ClientId client = context_.store.endpoints.at(request.endpoint).client;
  const Shape smallest = sizes_.smallest(request.endpoint, request.want.size);
  if (arena_.fit(client, smallest).obstacle != Obstacle::none) return Relief::none;
  survey_.reset();
  const bool is_thrifty = context_.store.clients.at(client).revision != 0;
  if (is_thrifty && arena_.cost_of(request.endpoint, smallest.group) == 0)
    thrift_.note_empty_handed(request.endpoint, smallest);
  const std::uint64_t room = is_thrifty ? thrift_.room_for(smallest) : UINT64_MAX;

  // The largest that fits. At the allowance, a somewhat smaller one may have its pages already. A much
  // smaller one would cost more requests than new pages cost.
  std::optional<std::pair<Shape, Fit>> choice;
  for (const Shape shape : sizes_.choices(request.endpoint, request.want.size, room)) {
    if (choice &&
        (shape.slot_size > proto::least_staggered_slot ? 2 : 16) * shape.bytes() < choice->first.bytes())
      break;
    const Fit fit = arena_.fit(client, shape);
    if (fit.obstacle != Obstacle::none) continue;
    const bool will_do = !is_thrifty || thrift_.excess_with(fit.new_bytes) == 0 ||
                         arena_.payload().missing_pages(fit.extent) == 0;
    if (will_do || !choice) choice = {shape, fit};
    if (will_do) break;
  }
  if (!choice) return Relief::none;
  const std::uint64_t missing = arena_.payload().missing_pages(choice->second.extent);
  const std::uint64_t excess =
      std::max(arena_.oversize_with(missing), is_thrifty ? thrift_.excess_with(choice->second.new_bytes) : 0);
  if (missing != 0 && excess != 0 && arena_.shed(excess) != 0) return Relief::partial;
  lend(request, choice->first, choice->second);
  return Relief::made;
}

/// `shape` fits. Small messages share one, because each costs a descriptor and a mapping.
Relief Lender::grant_annex(const Request& request, Shape shape) {
  const ClientId client = context_.store.endpoints.at(request.endpoint).client;
  const std::uint64_t share = (arena_.payload().free().total() - arena_.annexed_bytes()) / 4;
  Shape several = shape;
  several.slots = static_cast<std::uint32_t>(std::min(share, shared_annex_bytes) / shape.slot_size);
  if (several.slots > 1 && arena_.fit(client, several).obstacle == Obstacle::none) shape = several;
  const std::uint64_t oversize = arena_.oversize_with(shape.bytes());
  if (oversize != 0 && arena_.shed(oversize) != 0) return Relief::partial;
  try {
    lend(request, shape, arena_.fit(client, shape));
    return Relief::made;
  } catch (const std::system_error& error) {
    context_.log(Severity::debug, proto::text("no annex for a fragmented segment: ", error.what()));
    return Relief::none;
  }
}

void Lender::lend(const Request& request, Shape shape, const Fit& fit) {
  survey_.reset();
  answer(request, arena_.lend(request.endpoint, shape, fit));
  thrift_.note_lending();
}

Relief Lender::press(const Request& request, const Shed& shed, Demand& demand) {
  Relief relief = Relief::made;
  demand = {context_.store.endpoints.at(request.endpoint).client,
            sizes_.smallest(request.endpoint, request.want.size)};
  demand.obstacle = make_room(demand.client, demand.shape, relief).obstacle;
  if (relief == Relief::none && shed(demand.obstacle == Obstacle::cap ? demand.client : nobody))
    return Relief::partial;
  if (relief == Relief::made && !demand.shape.in_annex)
    return grant(request) == Relief::partial ? Relief::partial : relief;
  if (relief == Relief::made) {
    demand.obstacle = Obstacle::space;
    relief = grant_annex(request, demand.shape);
  }
  if (relief == Relief::none || relief == Relief::never)
    explain(request, demand.obstacle, relief == Relief::never);
  if (relief == Relief::never) answer(request, 0);
  return relief;
}

Fit Lender::make_room(ClientId client, Shape& shape, Relief& relief) {
  // One round for each obstacle, and some for clients that win the race for a slot.
  constexpr int rounds = 8;
  Fit fit = arena_.fit(client, shape);
  relief = Relief::made;
  for (int round = 0; fit.obstacle != Obstacle::none; ++round) {
    relief = round == rounds ? Relief::none : relieve(client, shape, fit);
    if (relief != Relief::made) break;
    fit = arena_.fit(client, shape);
  }
  if (client == nobody) survey_.reset();  // it is not called by a turn
  return fit;
}

Relief Lender::relieve(ClientId client, Shape& shape, const Fit& fit) {
  const Demand demand{client, shape, fit.obstacle};
  // Idle leases go first: they are quick to find, and their loss costs their clients least.
  const Survey idle = arena_.survey_idle();
  std::optional<Clearance> clearance = find_clearance(context_, arena_, demand, idle);
  if (clearance && !clearance->needs_annex) add_surplus(context_, arena_, demand, idle, *clearance);
  if (!clearance || clearance->needs_annex) clearance = find_clearance(context_, arena_, demand, survey());
  const bool lacks_budget = fit.obstacle == Obstacle::quota || fit.obstacle == Obstacle::budget;
  if (lacks_budget && (!clearance || clearance->leases.empty())) {
    survey_.reset();
    return treasurer_.relieve(arena_, context_.uid(), fit);
  }
  if (!clearance) return Relief::none;
  survey_.reset();
  for (const LeaseId id : clearance->leases) arena_.reclaim(id);
  shape.in_annex = shape.in_annex || clearance->needs_annex;
  return Relief::made;
}

const Survey& Lender::survey() {
  if (!survey_) survey_ = arena_.survey();
  return *survey_;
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
  const MemoryId segment = sizes_.smallest(request.endpoint, request.want.size).segment;
  std::uint64_t free = 0;
  std::uint64_t largest = 0;
  for (const ClientId reserve_of : {ClientId{nobody}, client}) {
    for (const Extent hole : arena_.obtainable(reserve_of, survey()).within(space_of(segment))) {
      free += hole.size;
      largest = std::max(largest, hole.size);
    }
  }
  const Limits& limits = context_.accounts.limits();
  std::uint64_t limit = context_.store.clients.at(client).cap.value_or(0);
  if (obstacle == Obstacle::quota) limit = limits.of(context_.uid())[Resource::bytes];
  if (obstacle == Obstacle::budget) limit = limits.budget;

  proto::Shortage& shortage = context_.control.endpoint(request.endpoint).shortage;
  free -= std::min(free, arena_.annexed_bytes(segment));
  shortage.free_bytes.store(free, relaxed);
  shortage.largest_free.store(std::min(largest, free), relaxed);
  shortage.limit.store(limit, relaxed);
  shortage.refused.store(refused ? 1 : 0, relaxed);
  shortage.obstacle.store(static_cast<std::uint32_t>(obstacle), relaxed);
  if (shortage.want.exchange(request.word) != request.word) context_.wake(request.endpoint);
}

}  // namespace shmbroker::core
