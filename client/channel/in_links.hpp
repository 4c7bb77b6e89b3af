// Where a receiver's handles come from: its links, and for each the journal or the ZeroMQ frames.
//
// Every handle is in its link's journal, which a receiver polls while it is awake. On a zeromq link, a frame
// with the handle is what wakes it. With Framing::every_handle it waits for frames instead of polling, once
// it is connected. A receiver that balances also reads the journals of its rivals when its own are empty.
// This class picks the next entry, has Delivery make a message of it, and tells the sender that it is
// consumed.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "client/channel/delivery.hpp"
#include "client/links/inlet.hpp"
#include "client/links/rotation.hpp"
#include "client/links/visitor.hpp"

namespace shmbroker::detail {

class InLinks {
 public:
  InLinks(Endpoint& endpoint, Delivery& delivery, Framing framing, std::uint64_t era);

  /// It reads no link of a later one.
  void set_era(std::uint64_t era) {
    era_ = era;
    mode_ = Mode::stale;
  }
  void note_skipped() {
    for (const InLink& link : links_) delivery_.note_skipped(link);
  }

  [[nodiscard]] std::size_t size() const { return links_.size(); }
  /// Whether it gets a frame for every handle.
  [[nodiscard]] bool awaits_frames() const { return awaits_frames_; }
  /// The link that has its turn. There must be one.
  [[nodiscard]] InLink& current() { return links_[rotation_.current()]; }

  /// Fills the front of `messages` with what is there now, and gives the count.
  std::size_t collect(std::span<Message> messages, Look look);
  /// Whether collect may find something.
  bool has_entry(Look look);

  /// Whether the next message may be taken straight from the journal of current(), with a PlainRun.
  [[nodiscard]] bool has_shortcut() const {
    return mode_ == Mode::direct && !may_have_slept_ && !rotation_.is_run_over() && !endpoint_.has_changed();
  }
  /// After such a message. Gives how many more of that link are known to be published, and may follow before
  /// another link has its turn. Those need only acknowledge().
  std::uint64_t finish_shortcut(InLink& link) {
    acknowledge(link);
    const std::uint64_t horizon = link.lookahead.horizon();
    const std::uint64_t known = horizon - std::min(horizon, link.reader.next());
    return links_.size() == 1 ? known : rotation_.count_up_to(known + 1) - 1;
  }
  /// Gives the consumed entries back to the sender, and wakes it if it waits for room.
  void acknowledge(InLink& link) {
    // Its fence pairs with the sender's after it posts a notice, and the daemon's after it closes a link.
    link.reader.acknowledge();
    link.end.wake_other(endpoint_.client());
    if (link.end.is_closing() && !link.reader.has_next()) [[unlikely]]
      note_finished(link);
  }
  /// After an exception, which may have come between a claim and its acknowledgement.
  void acknowledge_all();

 private:
  enum class Mode : std::uint8_t {
    general,
    direct,  // an ordinary receiver that awaits no frames, has no redelivery, and no two links from one
             // sender
    stale,   // links have been read to their end, or the era has changed
  };

  void refresh_if_due() {
    if (endpoint_.has_changed() || mode_ == Mode::stale) [[unlikely]]
      refresh();
  }
  void refresh();
  std::size_t collect_in_order(std::span<Message> messages);
  std::optional<Front> find_eldest();
  bool take(const Front& front, Message& message);
  std::size_t collect_redelivered(std::span<Message> messages);
  std::size_t collect_awaited(Inlet& inlet, std::span<Message> messages, Look look);
  std::size_t collect_from_rivals(std::span<Message> messages);
  std::size_t collect_from_journals(std::span<Message> messages, bool announced_too);
  std::size_t collect_from_frames(Inlet& inlet, std::span<Message> messages);
  void note_finished(const InLink& link);
  InLink& eldest_sibling(InLink& link);

  Endpoint& endpoint_;
  Delivery& delivery_;
  std::vector<InLink> links_;  // in order of id
  std::uint64_t era_;
  Rotation rotation_;
  Mode mode_ = Mode::general;
  std::size_t unannounced_ = 0;   // how many links have to be read from their journals
  std::size_t redeliveries_ = 0;  // how many links the daemon has written
  std::size_t finished_ = 0;      // how many have been read to their end since the last refresh
  std::size_t frames_first_ = 0;  // for so many more looks
  std::size_t empty_looks_ = 0;
  bool awaits_frames_ = false;
  bool may_have_slept_ = false;  // since the last look
  std::optional<Inlet> inlet_;
  Visitor visitor_;
};

}  // namespace shmbroker::detail
