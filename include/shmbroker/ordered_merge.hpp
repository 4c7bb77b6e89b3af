#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include <shmbroker/error.hpp>
#include <shmbroker/message.hpp>

namespace shmbroker {

/// Puts numbered items back in order, such as the results of parallel workers. It holds fewer than `window`
/// of them. An item that lies further ahead makes it give up on the oldest numbers that are missing, and
/// report them as a gap.
///
/// The callbacks run inside push() and flush(), and must not call the merge. If one throws, what it was given
/// counts as done, and the item that was being pushed may be dropped.
template <class T = Message>
class OrderedMerge {
 public:
  using Deliver = std::function<void(std::uint64_t number, T item)>;
  using GapNotice = std::function<void(std::uint64_t first, std::uint64_t count)>;

  /// Throws Errc::invalid_argument for a window of 0.
  OrderedMerge(std::size_t window, Deliver deliver, GapNotice on_gap = {}, std::uint64_t first = 0)
      : places_(window), deliver_(std::move(deliver)), on_gap_(std::move(on_gap)), next_(first) {
    if (window == 0)
      throw Error(Errc::invalid_argument, "the window of a merge is 0; give it room for 1 item or more");
  }

  /// False, and the item is dropped, if its number has come before or has been given up on.
  bool push(std::uint64_t number, T item) {
    if (number >= next_ && number - next_ >= places_.size()) flush(number - places_.size() + 1);
    if (number < next_ || place_of(number)) {
      ++dropped_;
      return false;
    }
    place_of(number).emplace(std::move(item));
    ++held_;
    deliver_run();
    return true;
  }

  /// Delivers all that it holds, and reports what is missing in between.
  void flush() {
    while (held_ != 0) advance(UINT64_MAX);
  }
  /// Delivers or gives up on every number below `end`.
  void flush(std::uint64_t end) {
    while (next_ < end) advance(end);
  }
  /// Flushes, and then expects that number, as at the start of a run.
  void restart(std::uint64_t first) {
    flush();
    next_ = first;
  }

  [[nodiscard]] std::uint64_t next() const noexcept { return next_; }  ///< The number that it waits for.
  [[nodiscard]] std::size_t held() const noexcept { return held_; }
  [[nodiscard]] std::uint64_t missing() const noexcept { return missing_; }  ///< In all gaps so far.
  [[nodiscard]] std::uint64_t dropped() const noexcept { return dropped_; }  ///< For which push() gave false.

 private:
  std::optional<T>& place_of(std::uint64_t number) { return places_[number % places_.size()]; }

  /// Passes one gap, which ends at `end` at the latest, and the items behind it.
  void advance(std::uint64_t end) {
    const std::uint64_t first = next_;
    if (held_ == 0) next_ = end;
    while (next_ < end && !place_of(next_)) ++next_;
    missing_ += next_ - first;
    if (next_ != first && on_gap_) on_gap_(first, next_ - first);
    deliver_run();
  }

  void deliver_run() {
    while (std::optional<T> item = std::exchange(place_of(next_), std::nullopt)) {
      --held_;
      deliver_(next_++, std::move(*item));
    }
  }

  std::vector<std::optional<T>> places_;
  Deliver deliver_;
  GapNotice on_gap_;
  std::uint64_t next_;
  std::size_t held_ = 0;
  std::uint64_t missing_ = 0;
  std::uint64_t dropped_ = 0;
};

}  // namespace shmbroker
