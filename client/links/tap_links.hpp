// A sender's links to side taps. They say which of the next messages each tap is to get, and count those that
// it has no room for. A full link keeps what it has, so a frozen tap costs the sender no copy.
#pragma once

#include <vector>

#include "client/links/link_end.hpp"

namespace shmbroker::detail {

class TapLink {
 public:
  /// `sent`: how many messages the sender has sent so far.
  TapLink(HeldEnd end, const proto::Journal& journal, std::uint64_t sent);

  [[nodiscard]] HeldEnd& end() { return end_; }
  [[nodiscard]] bool is_lossy() const { return is_lossy_; }
  /// Whether the next message is for this tap, if the tap is lossless or has room.
  [[nodiscard]] bool wants_next() {
    return until_next_ == 0 && (is_lossy_ ? has_room() : !end_.is_closing());
  }
  [[nodiscard]] bool has_room();
  /// How many of the next messages it does not want, up to `most`.
  [[nodiscard]] std::size_t count_unwanted(std::size_t most);

  /// That many messages go by. Those that were its turn count as missed.
  void pass(std::uint64_t count);
  void count_missed(std::uint64_t count) const;
  /// The next message goes to it, as a reference that the client holds. It has room.
  void publish(Client& client, proto::Handle reference, proto::Extras extras, std::uint64_t order);

 private:
  HeldEnd end_;
  proto::JournalWriter writer_;
  bool is_lossy_;
  std::uint64_t every_;
  std::uint64_t until_next_;
  std::uint64_t bytes_ = 0;                  // that were published
  std::vector<std::uint64_t> bytes_before_;  // each entry of the ring
};

class TapLinks {
 public:
  [[nodiscard]] bool empty() const { return links_.empty(); }
  [[nodiscard]] std::span<TapLink> all() { return links_; }
  TapLink& add(TapLink link) { return links_.emplace_back(std::move(link)); }
  /// Gives how many it has let go of.
  std::size_t let_go_of_closed(proto::Control control);

  /// Whether no lossless tap holds the next message back.
  [[nodiscard]] bool have_room();
  [[nodiscard]] std::size_t count_unwanted(std::size_t most);
  void pass(std::uint64_t count);
  /// Lets the next message go by, unless a tap wants it.
  bool pass_if_unwanted();

 private:
  std::vector<TapLink> links_;
};

}  // namespace shmbroker::detail
