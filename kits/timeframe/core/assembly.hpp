// A builder's frames in progress. They are bounded in number, bytes and age: past a bound the oldest ends as
// it is, so room for a new part never depends on a part that has yet to come. Senders that keep to their
// windows stay within the bounds.
#pragma once

#include <deque>
#include <list>
#include <set>
#include <unordered_map>

#include "timeframe/core/counters.hpp"
#include "timeframe/core/settings.hpp"

namespace shmbroker::timeframe::detail {

enum class Ending : std::uint8_t { whole, timeout, too_many, too_large, end_of_run };

struct Assembled {
  std::uint64_t id = 0;
  std::vector<std::vector<Message>> parts{};  // by sender; empty if missing
  std::size_t missing = 0;
  std::uint64_t bytes = 0;
  std::vector<std::uint64_t> intervals_us{};
  Time deadline{};
  Ending ending = Ending::whole;
};

class Assembler {
 public:
  Assembler(const Settings& settings, std::uint64_t memory, Counters& counters);

  /// False, and counted, if the part is late or a duplicate.
  bool admit(std::size_t sender, std::uint64_t id);
  /// A part that admit() has just let in.
  void add(std::size_t sender, std::uint64_t id, std::vector<Message> pieces, Time now);

  void expire(Time now);
  [[nodiscard]] Time next_expiry() const;
  /// This process did not listen for that long, which is no sender's fault.
  void excuse(Duration pause);
  /// That sender is alive, and held back. Frames that still await its part get their whole time-out again.
  void note_held_back(std::size_t sender, Time now);
  /// Whether a frame has used up half of its time.
  [[nodiscard]] bool has_overdue(Time now) const {
    return next_expiry() <= now + settings_.frame_timeout / 2;
  }
  /// The size of the largest part that is to be expected, if builder_memory has room for it.
  [[nodiscard]] std::optional<std::uint64_t> awaited_size() const;
  /// No part could have been taken for a while, so every frame gets its whole time-out again.
  void renew_all(Time now);
  void end_all();

  /// By sender.
  [[nodiscard]] std::vector<Window> windows() const;
  /// Frames do not wait for that sender's part, as far as windows go, until it sends one.
  void note_absent(std::size_t sender) { sources_[sender].is_absent = true; }

  [[nodiscard]] bool is_idle() const { return open_.empty() && ended_.empty(); }
  /// In the order that they ended. The caller takes them.
  std::deque<Assembled>& ended() { return ended_; }

 private:
  struct Source {
    std::optional<Time> last_arrival;
    std::uint64_t next_id = 0;
    std::optional<std::uint64_t> size;  // the largest of its recent parts
    bool is_absent = false;
  };

  [[nodiscard]] std::uint64_t frames_that_fit() const;
  [[nodiscard]] bool is_hopeless(const Assembled& frame) const;
  void end(std::list<Assembled>::iterator frame, Ending ending);

  const Settings& settings_;
  std::uint64_t memory_;
  Counters& counters_;
  std::list<Assembled> open_;  // oldest first
  std::unordered_map<std::uint64_t, std::list<Assembled>::iterator> by_id_;
  std::uint64_t bytes_ = 0;
  std::deque<Assembled> ended_;
  std::set<std::uint64_t> recent_;  // that have ended; all below `floor_` count as ended too
  std::uint64_t floor_ = 0;
  std::vector<Source> sources_;
};

}  // namespace shmbroker::timeframe::detail
