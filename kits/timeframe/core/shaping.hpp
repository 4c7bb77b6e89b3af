// A sender's buffer. Each part waits for its turn, is routed at the moment that it leaves, and counts against
// the buffer until the builder has it. So a part for a builder that dies meanwhile goes to another.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <set>

#include "timeframe/core/counters.hpp"
#include "timeframe/core/routing.hpp"

namespace shmbroker::timeframe::detail {

/// How long a part takes that has the link to itself. The quickest of the recent transfers tells, because the
/// others may have shared the link; a mean would differ between senders, and grow with the collisions.
class TransferTimes {
 public:
  void measure(std::uint64_t size, Duration time);
  /// Serves until the first measurement of that size.
  void guess(std::uint64_t size, Duration time);
  /// Zero until it knows of a part of a quarter of that size, or more.
  [[nodiscard]] Duration estimate(std::uint64_t size) const;

 private:
  struct Known {
    std::deque<double> per_byte;
    bool is_guess = true;
  };
  std::map<unsigned, Known> known_;  // by the bit width of the size
};

/// One sender's connections. No call waits.
class Links {
 public:
  virtual ~Links() = default;
  virtual bool try_send(std::size_t builder, Message& message) = 0;
  /// Whether the builder has all that was sent to it but the last `count`.
  virtual bool has_all_but(std::size_t builder, std::size_t count) = 0;
  virtual bool is_connected(std::size_t builder) = 0;
};

class Shaper {
 public:
  Shaper(const Settings& settings, double priority, Router& router, Links& links, Counters& counters);

  [[nodiscard]] bool has_room(std::uint64_t size) const;
  [[nodiscard]] bool is_empty() const { return waiting_.empty() && under_way_.empty(); }
  void add_part(std::uint64_t id, std::uint64_t size, Message message, Time now);
  /// A message for that builder alone, which is no part.
  void add_note(std::size_t builder, Message message);

  /// `term` is that of the heartbeat. With no window heard, a builder takes any number of parts.
  void hear(std::size_t builder, std::uint64_t term, const Window& window, Time now);

  /// When to call turn() again if nothing else happens.
  struct Next {
    Time part;  // is due
    Time look;  // at the links, which give no events
  };
  /// Sends what is due.
  Next turn(Time now);
  /// Whether anything in it can still get through, as things stand.
  [[nodiscard]] bool has_prospects(Time now);
  /// Whether a part that is due has had to wait since that time.
  [[nodiscard]] bool is_held_back_since(Time time) const;
  void forget(std::size_t builder);
  void drop_all();

 private:
  struct Waiting {
    std::uint64_t id;
    std::uint64_t size;
    Message message;
    Time due;
    bool is_blind;                         // it had no estimate
    std::optional<std::size_t> builder{};  // of a note
  };
  struct UnderWay {
    std::uint64_t size = 0;
    std::optional<Time> start;  // if it is being measured
    bool is_blind = false;
    bool is_part = false;
  };

  struct Credit {
    std::uint64_t term = 0;
    std::uint64_t frames = 0;
    std::set<std::uint64_t> sent{};  // within the window
    Time last_sent{};
    std::uint64_t in_doubt = 0;  // parts that were under way when it went silent
  };

  [[nodiscard]] Route route_of(const Waiting& item) const;
  [[nodiscard]] bool fits_window(const Waiting& item, std::size_t builder) const;
  bool try_send(Waiting& item, std::size_t builder, Time now);
  Time collect(Time now);
  std::uint64_t give_up(const std::deque<UnderWay>& link);

  const Settings& settings_;
  double weight_;
  double top_weight_;  // of all senders
  Router& router_;
  Links& links_;
  Counters& counters_;
  TransferTimes times_;
  std::list<Waiting> waiting_;
  std::map<std::size_t, std::deque<UnderWay>> under_way_;
  std::map<std::size_t, Credit> credits_;
  std::uint64_t bytes_ = 0;
};

}  // namespace shmbroker::timeframe::detail
