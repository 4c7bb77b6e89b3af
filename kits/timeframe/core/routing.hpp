// Where each frame goes, so that all senders agree with no message per frame.
//
// Each builder's heartbeat names the range of ids that it takes. A frame goes to the first builder whose
// range has it, in an order that follows from the id alone and starts with id modulo the number of builders.
// So a change moves only the frames of the builder that changed.
//
// To join or leave, a builder asks. Each sender answers with the first id that it has not dealt with, and
// holds back that builder's frames from there on. The highest answer becomes the edge of the range, which no
// sender has passed. Only a death is judged by each sender's own clock, and the frames that they could then
// disagree on have lost a part to the dead builder anyway.
#pragma once

#include <limits>

#include "timeframe/core/settings.hpp"

namespace shmbroker::timeframe::detail {

constexpr std::uint64_t no_end = std::numeric_limits<std::uint64_t>::max();

/// A sender answers this term, which no builder asks, to say that it is held back. A builder that does not
/// know of that takes it for a stale answer.
constexpr std::uint64_t held_back_term = 0;

struct Heartbeat {
  std::uint64_t term = 0;  // names the question
  bool asks = false;
  std::uint64_t first = 0;
  std::uint64_t until = 0;

  [[nodiscard]] bool is_open_ended() const { return until == no_end; }
};

/// A builder's side.
class Share {
 public:
  /// It starts by asking to join. `term` is random, so that no earlier builder's answers fit.
  Share(std::size_t senders, Duration timeout, std::uint64_t term);

  [[nodiscard]] const Heartbeat& heartbeat() const { return heartbeat_; }
  [[nodiscard]] bool is_leaving() const { return is_leaving_; }

  /// After a pause so long that senders have given it up.
  void rejoin();
  void leave(Time now);
  /// Answers may be queued behind parts, so the wait for them starts anew.
  void extend(Time now) { deadline_ = std::max(deadline_, now + timeout_); }
  void note_frame(std::uint64_t id);
  void hear(std::size_t sender, std::uint64_t term, std::uint64_t position, Time now);
  /// Whether the question was settled just now: all have answered, or the rest took too long.
  bool decide(Time now);

 private:
  void ask();

  Duration timeout_;
  Heartbeat heartbeat_;
  bool is_leaving_ = false;
  std::vector<bool> answered_;
  std::size_t answers_ = 0;
  std::uint64_t edge_ = 0;
  Time deadline_ = Time::max();
};

struct Route {
  enum class Kind : std::uint8_t { send, hold, drop };
  Kind kind = Kind::hold;
  std::size_t builder = 0;
};

/// A sender's side.
class Router {
 public:
  Router(std::size_t builders, Duration timeout, Time now);

  /// Whether the builder's range has changed.
  bool hear(std::size_t builder, const Heartbeat& heartbeat, Time now);
  /// What to answer a builder that asks. It binds once note_answered() is called.
  [[nodiscard]] std::uint64_t position_for(std::size_t builder) const;
  void note_answered(std::size_t builder);
  /// The frame was sent or dropped.
  void note_passed(std::uint64_t id);

  /// The builders that have been silent for the time-out, each once.
  std::vector<std::size_t> expire(Time now);
  [[nodiscard]] Time next_expiry() const { return next_expiry_; }
  /// This process did not listen for that long, which is no builder's fault.
  void excuse(Duration pause);

  [[nodiscard]] Route route(std::uint64_t id) const;
  [[nodiscard]] bool is_alive(std::size_t builder) const { return builders_[builder].state == State::alive; }
  /// Whether every builder has been heard, or has timed out.
  [[nodiscard]] bool knows_all() const { return unheard_ == 0; }
  [[nodiscard]] std::size_t takers() const { return takers_; }

 private:
  enum class State : std::uint8_t { unheard, alive, silent };
  struct Known {
    State state = State::unheard;
    Time heard{};
    Heartbeat heartbeat{};
    std::uint64_t answer = no_end;
  };

  void forget(Known& known);
  [[nodiscard]] std::optional<Route> offer(std::size_t builder, std::uint64_t id) const;

  Duration timeout_;
  std::vector<Known> builders_;
  std::size_t unheard_;
  std::size_t alive_ = 0;
  std::size_t takers_ = 0;
  std::uint64_t position_ = 0;
  Time next_expiry_;
};

}  // namespace shmbroker::timeframe::detail
