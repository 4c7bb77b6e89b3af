#include "timeframe/core/routing.hpp"

#include <algorithm>

namespace shmbroker::timeframe::detail {
namespace {

/// Random picks spread a dead builder's frames evenly. A walk through all follows, for when most are dead.
constexpr std::uint64_t random_picks = 32;

/// The finaliser of SplitMix64. It is part of the protocol: every sender must compute the same.
std::uint64_t mix(std::uint64_t value) {
  value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9U;
  value = (value ^ (value >> 27U)) * 0x94d049bb133111ebU;
  return value ^ (value >> 31U);
}

}  // namespace

Share::Share(std::size_t senders, Duration timeout, std::uint64_t term)
    : timeout_(timeout), heartbeat_{.term = term, .asks = true}, answered_(senders) {}

void Share::ask() {
  ++heartbeat_.term;
  heartbeat_.asks = true;
  answered_.assign(answered_.size(), false);
  answers_ = 0;
  deadline_ = Time::max();
}

void Share::rejoin() {
  if (is_leaving_) return;
  ask();
  heartbeat_.first = heartbeat_.until = 0;
}

void Share::leave(Time now) {
  if (std::exchange(is_leaving_, true)) return;
  ask();
  heartbeat_.asks = heartbeat_.is_open_ended();
  deadline_ = now + timeout_;
}

void Share::note_frame(std::uint64_t id) {
  if (heartbeat_.is_open_ended()) edge_ = std::max(edge_, id + 1);
}

void Share::hear(std::size_t sender, std::uint64_t term, std::uint64_t position, Time now) {
  if (!heartbeat_.asks || term != heartbeat_.term || answered_[sender]) return;
  answered_[sender] = true;
  // What it has seen serves only while no sender answers.
  edge_ = answers_++ == 0 && !is_leaving_ ? position : std::max(edge_, position);
  deadline_ = std::min(deadline_, now + timeout_);
}

bool Share::decide(Time now) {
  if (!heartbeat_.asks || (answers_ < answered_.size() && now < deadline_)) return false;
  heartbeat_.asks = false;
  heartbeat_.until = is_leaving_ ? std::min(edge_, no_end - 1) : no_end;
  if (!is_leaving_) heartbeat_.first = edge_;
  return true;
}

Router::Router(std::size_t builders, Duration timeout, Time now)
    : timeout_(timeout),
      builders_(builders, {.heard = now}),
      unheard_(builders),
      next_expiry_(now + timeout) {}

void Router::forget(Known& known) {
  unheard_ -= known.state == State::unheard ? 1U : 0U;
  alive_ -= known.state == State::alive ? 1U : 0U;
  takers_ -= known.heartbeat.is_open_ended() ? 1U : 0U;
  known = {.state = State::silent};
}

bool Router::hear(std::size_t builder, const Heartbeat& heartbeat, Time now) {
  Known& known = builders_[builder];
  const Known before = known;
  forget(known);
  known = {State::alive, now, heartbeat,
           heartbeat.asks && heartbeat.term == before.heartbeat.term ? before.answer : no_end};
  ++alive_;
  takers_ += heartbeat.is_open_ended() ? 1U : 0U;
  next_expiry_ = std::min(next_expiry_, now + timeout_);
  return heartbeat.first != before.heartbeat.first || heartbeat.until != before.heartbeat.until;
}

std::uint64_t Router::position_for(std::size_t builder) const {
  return std::min(builders_[builder].answer, position_);
}

void Router::note_answered(std::size_t builder) { builders_[builder].answer = position_for(builder); }

void Router::note_passed(std::uint64_t id) { position_ = std::max(position_, id + 1); }

std::vector<std::size_t> Router::expire(Time now) {
  std::vector<std::size_t> silent;
  if (now < next_expiry_) return silent;
  next_expiry_ = Time::max();
  for (std::size_t builder = 0; builder < builders_.size(); ++builder) {
    Known& known = builders_[builder];
    if (known.state == State::silent) continue;
    if (now < known.heard + timeout_) {
      next_expiry_ = std::min(next_expiry_, known.heard + timeout_);
    } else {
      forget(known);
      silent.push_back(builder);
    }
  }
  return silent;
}

void Router::excuse(Duration pause) {
  for (Known& known : builders_) known.heard += pause;
}

std::optional<Route> Router::offer(std::size_t builder, std::uint64_t id) const {
  const Known& known = builders_[builder];
  if (known.state == State::unheard || id >= known.answer) return Route{Route::Kind::hold};
  if (id >= known.heartbeat.first && id < known.heartbeat.until) return Route{Route::Kind::send, builder};
  return std::nullopt;
}

Route Router::route(std::uint64_t id) const {
  if (alive_ == 0) return {Route::Kind::hold};
  const std::size_t count = builders_.size();
  std::size_t builder = id % count;
  for (std::uint64_t attempt = 1; attempt <= random_picks + count + 1; ++attempt) {
    if (const std::optional<Route> route = offer(builder, id)) return *route;
    builder = (attempt <= random_picks ? mix(mix(id) + attempt) : builder + 1) % count;
  }
  return {takers_ == 0 ? Route::Kind::hold : Route::Kind::drop};
}

}  // namespace shmbroker::timeframe::detail
