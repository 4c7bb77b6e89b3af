#include "core/thrift.hpp"

namespace shmbroker::core {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t mebibyte = std::uint64_t{1} << 20U;
/// The promise is 1.5 times the peak plus 64 MiB. The rest is for journals, and for what an estimate misses.
constexpr std::uint64_t percent_of_live = 140;
constexpr std::uint64_t slack = 52 * mebibyte;
/// A tiny message takes more than that, with its slot and its ticket.
constexpr std::uint64_t percent_of_footprint = 110;
/// So much is never given back, so that a slow stream does not need the daemon.
constexpr std::uint64_t always_kept = 16 * mebibyte;
constexpr std::uint64_t short_lease = 65536;
constexpr std::uint64_t tickets_per_pass_step = 65536;

}  // namespace

void Thrift::note_empty_handed(EndpointId endpoint, Shape smallest) {
  constexpr unsigned steady = 8;  // times in a row, each within a second
  const TimePoint now = context_.node.now();
  Regret& regret = regrets_[{endpoint, smallest.group}];
  regret.count = now - std::exchange(regret.last, now) < 1s ? regret.count + 1 : 0;
  if (regret.count < steady || regret.bytes >= smallest.cost()) return;
  regret.bytes = smallest.cost() + smallest.cost() / 8;
  allowance_ += regret.bytes;
}

void Thrift::forget(EndpointId endpoint) {
  regrets_.erase(regrets_.lower_bound({endpoint, 0}), regrets_.lower_bound({endpoint + 1, 0}));
}

std::uint64_t Thrift::room_for(Shape smallest) {
  if (arena_.is_pinned()) return UINT64_MAX;
  if (used_bytes() + smallest.cost() > allowance_) review(smallest);
  return allowance_ - used_bytes();
}

std::uint64_t Thrift::excess_with(std::uint64_t new_bytes) const {
  return arena_.is_pinned() ? 0 : std::max(arena_.charged_bytes() + new_bytes, allowance_) - allowance_;
}

bool Thrift::is_exempt(const LeaseRecord& lease) const {
  return lease.region || (lease.client != nobody && context_.store.clients.at(lease.client).revision == 0);
}

/// It reads every ticket, so it leaves room for a share of the whole before the next.
void Thrift::review(Shape smallest) {
  std::uint64_t exempt = 0;
  for (const auto& [id, client] : context_.store.clients) exempt += client.reserve.size;
  for (const auto& [key, regret] : regrets_) exempt += regret.bytes;
  Survey survey = arena_.survey();
  std::erase_if(survey, [&](const Usage& usage) {
    const LeaseRecord& lease = context_.store.leases.at(usage.lease);
    const bool is_reserved = arena_.reserve_around(lease) != nobody;
    if (!is_reserved && !is_exempt(lease)) return false;
    exempt += (is_reserved ? 0 : lease.extent.size) + lease.slots * sizeof(proto::Ticket);
    return true;
  });
  std::uint64_t live = smallest.slot_size;
  std::uint64_t footprint = smallest.cost();
  for (const Usage& usage : survey) {
    live += usage.live;
    footprint += usage.footprint;
  }
  peak_ = std::max({peak_, live / 100 * percent_of_live, footprint / 100 * percent_of_footprint});
  allowance_ = exempt + peak_ + slack;

  const std::uint64_t goal = allowance_ - std::max(peak_ / 12, slack / 5);
  for (const Usage& usage : survey) {
    if (used_bytes() + smallest.cost() <= goal) break;
    if (usage.is_idle || 8 * usage.yield >= usage.footprint) arena_.reclaim(usage.lease);
  }
  // Messages that share their pages with nothing can keep it above the goal.
  allowance_ = std::max(allowance_, used_bytes() + smallest.cost() + std::max(used_bytes() / 32, slack / 10));
}

std::optional<TimePoint> Thrift::tend() {
  const TimePoint now = context_.node.now();
  const std::uint64_t charged = arena_.charged_bytes();
  if (arena_.is_pinned() || charged <= always_kept) {
    cursor_.reset();
    seen_.clear();
    seeing_.clear();
    least_spare_ = {};
    unwanted_ = 0;
    return std::nullopt;
  }
  if (unwanted_ != 0) {
    const std::uint64_t shed = arena_.shed(std::min(unwanted_, charged - always_kept));
    unwanted_ -= shed == 0 ? unwanted_ : std::min(shed, unwanted_);
    for (std::uint64_t& least : least_spare_) least -= std::min(shed, least);
    if (shed != 0) {
      peak_ = allowance_ = 0;
      regrets_.clear();
    }
    return now;
  }
  if (!cursor_ && now < next_pass_) return next_pass_;
  if (!cursor_) next_pass_ = now + 1s;
  const auto& leases = context_.store.leases;
  auto next = leases.from(cursor_.value_or(0));
  for (std::uint64_t tickets = 0; next != leases.end() && tickets < tickets_per_pass_step;) {
    tickets += next->second.slots + 64;
    look_at((next++)->first, now);
  }
  cursor_ = next == leases.end() ? std::nullopt : std::optional(next->first);
  if (!cursor_) end_pass();
  return now;
}

void Thrift::look_at(LeaseId id, TimePoint now) {
  const Usage usage = arena_.usage_of(id);
  const auto before = seen_.find(id);
  const LeaseRecord& lease = context_.store.leases.at(id);
  // A trickle does not need a long lease, and gets a short one instead.
  const std::uint64_t trickle = lease.extent.size > short_lease ? lease.slots / lease.span / 4 : 0;
  const bool is_quiet = before != seen_.end() && usage.generations - before->second.generations <= trickle;
  const TimePoint since =
      seeing_.emplace_hint(seeing_.end(), id, is_quiet ? before->second : Sighting{usage.generations, now})
          ->second.since;

  const std::uint64_t gain = arena_.gain_from(usage);
  const bool is_unused = now - since >= std::chrono::seconds(patience) - 500ms && used_bytes() > always_kept;
  if (is_unused && gain != 0 && (usage.is_idle || 2 * gain >= usage.footprint)) {
    arena_.reclaim(id);
    unwanted_ += gain;
  } else if (usage.is_idle && lease.endpoint == nobody) {
    arena_.reclaim(id);
  }
}

/// What has been spare all the time is not needed.
void Thrift::end_pass() {
  seen_ = std::exchange(seeing_, {});
  unwanted_ += std::ranges::min(least_spare_);
  std::ranges::rotate(least_spare_, least_spare_.begin() + 1);
  least_spare_.back() = arena_.spare_bytes();
}

}  // namespace shmbroker::core
