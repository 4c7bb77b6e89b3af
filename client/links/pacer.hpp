// When a receiver looks at its journals, and which cache lines it moves ahead of need. All of this is for
// speed: nothing here decides which message is delivered, or in what order.
//
// The pacer tells two situations apart. In a *stream*, the last message was there without a wait. More are
// then likely, and the rate is best if the receiver stays well behind the sender. Otherwise messages come
// one by one, and the latency is best if the receiver watches the journal closely.
#pragma once

#include "client/links/in_link.hpp"

namespace shmbroker::detail {

class Pacer {
 public:
  /// `may_linger`: a call may spin for some microseconds to let a fast sender get ahead.
  explicit Pacer(bool may_linger) : may_linger_(may_linger) {}

  void never_linger() { may_linger_ = false; }
  /// At the start of each call of the user's.
  void begin_call(Timeout timeout) { linger_.allow(may_linger_ && timeout.span() >= Linger::longest); }

  /// Whether the reader has an entry now. With `may_watch()`, also if one comes within about a microsecond,
  /// since a full wait would add a fifth to the latency of such a quick answer.
  template <class MayWatch>
  bool finds_entry(const proto::JournalReader& reader, Timeout timeout, MayWatch may_watch) {
    if (reader.has_next()) [[likely]]
      return in_stream_ = true;
    if (++empty_looks_ % looks_per_trial == 0) in_stream_ = true;
    if (in_stream_ || !may_watch() || timeout.span() < least_timeout_to_watch) return false;
    for (unsigned look = 0; look < eager_looks; ++look) {
      if (reader.has_next()) return true;
    }
    return false;
  }

  /// Runs `collect`, the first look of a call. What it finds was there without a wait, and so is a stream.
  template <class Collect>
  std::size_t look_first(Collect collect) {
    const bool was_in_stream = std::exchange(in_stream_, true);
    const std::size_t count = collect();
    if (count == 0) in_stream_ = was_in_stream;
    return count;
  }

  /// When a stream has run dry, pauses and runs `collect` once more. Right behind a fast sender, each look
  /// takes the cache line that the sender writes next, and both run at half speed.
  template <class Collect, class HasMore>
  std::size_t look_after_pause(Collect collect, HasMore has_more) {
    if (!in_stream_) return 0;
    for (unsigned pause = 0; pause < pauses_after_stream; ++pause) relax_cpu();
    const std::size_t count = collect();
    in_stream_ = count > 1 || (count == 1 && has_more());
    return count;
  }
  void end_stream() { in_stream_ = false; }

  /// Before the reader's next entry is claimed: loads what the coming claims will need.
  void look_ahead(const proto::JournalReader& reader, Lookahead& lookahead, const Memories& memories) {
    lookahead.advance(reader.journal(), reader.next(), memories, in_stream_, linger_);
  }

  // A cache line that its reader has written goes back to the sender ready for writing. See dirty_line.
  void hand_back_entry(proto::JournalReader& reader) const {
    if (in_stream_ && reader.next() % 2 != 0) reader.dirty_entry();  // two entries share a line
  }
  void hand_back_payload(std::byte* data, std::size_t size) const {
    if (!in_stream_) return;
    if (size <= most_dirtied) {
      dirty_lines(data, size);
    } else if (linger_.saw_fast_sender()) {
      // The first line of a larger one is worth a page fault only at the highest rates.
      dirty_line(data);
    }
  }

 private:
  static constexpr unsigned pauses_after_stream = 64;
  /// About a microsecond: a round trip to another die.
  static constexpr unsigned eager_looks = 2048;
  static constexpr std::chrono::microseconds least_timeout_to_watch{20};
  /// A receiver that takes each message as it comes may be what keeps its sender slow. So now and then it
  /// acts as if it were in a stream, to see.
  static constexpr unsigned looks_per_trial = 2048;

  Linger linger_;
  std::uint32_t empty_looks_ = 0;
  bool may_linger_;
  bool in_stream_ = false;
};

}  // namespace shmbroker::detail
