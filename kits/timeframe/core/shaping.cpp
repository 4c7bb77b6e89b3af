#include "timeframe/core/shaping.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace shmbroker::timeframe::detail {
namespace {

constexpr std::size_t recent_transfers = 32;
constexpr std::size_t most_parts_waiting = 4096;
/// No event tells that a transfer is over, or that a link has room again.
constexpr Duration look_interval = 1ms;

unsigned width_of(std::uint64_t size) { return static_cast<unsigned>(std::bit_width(size)); }

double per_byte(std::uint64_t size, Duration time) {
  return static_cast<double>(time.count()) / static_cast<double>(size);
}

}  // namespace

void TransferTimes::measure(std::uint64_t size, Duration time) {
  if (size == 0) return;
  auto& [recent, is_guess] = known_[width_of(size)];
  if (std::exchange(is_guess, false)) recent.clear();
  recent.push_back(per_byte(size, time));
  if (recent.size() > recent_transfers) recent.pop_front();
}

void TransferTimes::guess(std::uint64_t size, Duration time) {
  if (size != 0) known_.try_emplace(width_of(size), Known{{per_byte(size, time)}});
}

Duration TransferTimes::estimate(std::uint64_t size) const {
  // A much smaller part's time is mostly latency, which does not grow with the size.
  auto nearest = known_.lower_bound(width_of(size));
  if (nearest == known_.end() && (known_.empty() || (--nearest)->first + 2 < width_of(size))) return {};
  const double least = std::ranges::min(nearest->second.per_byte);
  return Duration(static_cast<Duration::rep>(std::ceil(least * static_cast<double>(size))));
}

Shaper::Shaper(const Settings& settings, double priority, Router& router, Links& links, Counters& counters)
    : settings_(settings),
      weight_(priority * settings.stagger_factor),
      top_weight_(std::ranges::max(settings.senders, {}, &Member::priority).priority *
                  settings.stagger_factor),
      router_(router),
      links_(links),
      counters_(counters) {}

bool Shaper::has_room(std::uint64_t size) const {
  return bytes_ + size <= settings_.buffer_size && waiting_.size() < most_parts_waiting;
}

void Shaper::add_part(std::uint64_t id, std::uint64_t size, Message message, Time now) {
  const Duration transfer = times_.estimate(size);
  counters_[Count::transfer_time_us] = static_cast<std::uint64_t>(transfer / 1us);
  // The first part to arrive starts the frame's time-out. All delays shrink alike to fit into it: senders
  // that were cut to the same delay would collide, measure that, and never part again.
  const Duration longest = settings_.frame_timeout / 2;
  const bool is_capped = weight_ > 0 && transfer * top_weight_ > longest;
  counters_[Count::delays_capped] += is_capped ? 1 : 0;
  const auto delay = is_capped ? longest * (weight_ / top_weight_) : transfer * weight_;
  waiting_.push_back({id, size, std::move(message), now + std::chrono::duration_cast<Duration>(delay),
                      transfer == Duration()});
  counters_.note_bytes(bytes_ += size);
}

void Shaper::add_note(std::size_t builder, Message message) {
  waiting_.push_back({0, 0, std::move(message), {}, false, builder});
}

void Shaper::hear(std::size_t builder, std::uint64_t term, const Window& window, Time now) {
  Credit& credit = credits_[builder];
  // A builder counts its terms on, and a new one starts at random.
  if (term - credit.term > 1 || (window.is_idle && now - credit.last_sent > settings_.frame_timeout))
    credit.sent.clear();
  if (term - credit.term <= 1) counters_[Count::parts_undelivered] -= credit.in_doubt;  // it was only paused
  credit.in_doubt = 0;
  credit.term = term;
  credit.frames = window.frames;
  credit.sent.erase(credit.sent.begin(), credit.sent.lower_bound(window.first));
}

bool Shaper::fits_window(const Waiting& item, std::size_t builder) const {
  const auto credit = credits_.find(builder);
  return item.builder || credit == credits_.end() || credit->second.sent.size() < credit->second.frames;
}

Route Shaper::route_of(const Waiting& item) const {
  return item.builder ? Route{Route::Kind::send, *item.builder} : router_.route(item.id);
}

bool Shaper::try_send(Waiting& item, std::size_t builder, Time now) {
  if (!links_.try_send(builder, item.message)) return false;
  if (const auto credit = credits_.find(builder); credit != credits_.end() && !item.builder) {
    credit->second.sent.insert(item.id);
    credit->second.last_sent = now;
  }
  std::deque<UnderWay>& link = under_way_[builder];
  link.push_back({item.size, link.empty() ? std::optional(now) : std::nullopt, item.is_blind, !item.builder});
  counters_[Count::parts_sent] += item.builder ? 0 : 1;
  return true;
}

Time Shaper::collect(Time now) {
  Time next = Time::max();
  for (auto link = under_way_.begin(); link != under_way_.end();) {
    auto& [builder, parts] = *link;
    for (; !parts.empty() && links_.has_all_but(builder, parts.size() - 1); parts.pop_front()) {
      const auto& [size, start, is_blind, is_part] = parts.front();
      // A connection that breaks has nothing left to send either.
      if (start && links_.is_connected(builder)) {
        // Before the first estimate nobody waits, so that part has shared the link with all.
        if (is_blind)
          times_.guess(size, (now - *start) / std::ssize(settings_.senders));
        else
          times_.measure(size, now - *start);
      }
      bytes_ -= size;
    }
    if (!parts.empty()) {
      const std::optional<Time> start = weight_ > 0 ? parts.front().start : std::nullopt;
      next = std::min(
          next, now + std::clamp<Duration>(start ? (now - *start) / 16 : look_interval, 50us, look_interval));
    }
    link = parts.empty() ? under_way_.erase(link) : std::next(link);
  }
  return next;
}

Shaper::Next Shaper::turn(Time now) {
  Time next = Time::max();
  std::set<std::size_t> full;
  for (auto item = waiting_.begin(); item != waiting_.end();) {
    Route route = item->due <= now ? route_of(*item) : Route{Route::Kind::hold};
    if (route.kind == Route::Kind::send && !fits_window(*item, route.builder)) route.kind = Route::Kind::hold;
    if (item->due > now) next = std::min(next, item->due);
    if (route.kind == Route::Kind::send && !full.contains(route.builder) &&
        !try_send(*item, route.builder, now))
      full.insert(route.builder);
    if (route.kind == Route::Kind::hold ||
        (route.kind == Route::Kind::send && full.contains(route.builder))) {
      ++item;
      continue;
    }
    if (route.kind == Route::Kind::drop) {
      ++counters_[Count::parts_unrouted];
      bytes_ -= item->size;
    }
    if (!item->builder) router_.note_passed(item->id);
    item = waiting_.erase(item);
  }
  return {next, std::min(collect(now), full.empty() ? Time::max() : now + look_interval)};
}

bool Shaper::has_prospects(Time now) {
  const auto is_open = [&](std::size_t builder) {
    return router_.is_alive(builder) && links_.is_connected(builder);
  };
  return std::ranges::any_of(under_way_, [&](const auto& link) { return is_open(link.first); }) ||
         std::ranges::any_of(waiting_, [&](const Waiting& item) {
           const Route route = route_of(item);
           return item.due > now || (route.kind == Route::Kind::send && is_open(route.builder));
         });
}

std::uint64_t Shaper::give_up(const std::deque<UnderWay>& link) {
  for (const UnderWay& part : link) bytes_ -= part.size;
  const auto parts = static_cast<std::uint64_t>(std::ranges::count_if(link, &UnderWay::is_part));
  counters_[Count::parts_undelivered] += parts;
  return parts;
}

bool Shaper::is_held_back_since(Time time) const {
  return std::ranges::any_of(waiting_,
                             [&](const Waiting& item) { return !item.builder && item.due <= time; });
}

void Shaper::forget(std::size_t builder) {
  const std::uint64_t parts = give_up(under_way_[builder]);
  if (const auto credit = credits_.find(builder); credit != credits_.end()) credit->second.in_doubt += parts;
  under_way_.erase(builder);
  std::erase_if(waiting_, [&](const Waiting& item) { return item.builder == builder; });
}

void Shaper::drop_all() {
  for (const Waiting& item : waiting_) counters_[Count::parts_unrouted] += item.builder ? 0 : 1;
  waiting_.clear();
  for (const auto& [builder, link] : under_way_) give_up(link);
  under_way_.clear();
  bytes_ = 0;
}

}  // namespace shmbroker::timeframe::detail
