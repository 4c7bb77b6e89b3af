// A sender's links, and the two steps of a send on one of them: publish a message in the link's journal, then
// announce it to the receiver. The sender's pattern decides which links get which messages.
#pragma once

#include <span>
#include <vector>

#include "client/links/link_end.hpp"
#include "client/links/outlet.hpp"
#include "client/links/stopwatch.hpp"
#include "client/links/tap_links.hpp"
#include "client/memory/message_access.hpp"

namespace shmbroker::detail {

/// One link, as its sender has it.
struct OutLink {
  HeldEnd end;
  proto::JournalWriter writer;
  bool lossy = false;
  Outlet outlet{};
  bool is_crowded = false;  // the last look found little room
  bool is_behind = false;  // its receiver has not found the last retained message, so that has to follow here
  Stopwatch stopwatch{};

  /// In entries. Past the known room lie those that the receiver reads next, which are left alone.
  static constexpr std::uint64_t prefetch_distance = 16;

  /// As JournalWriter::room. It also fetches the first of the entries that have come free.
  std::uint64_t find_room(std::uint64_t wanted) {
    if (writer.known_room() >= wanted) return writer.known_room();
    const std::uint64_t room = writer.room(wanted);
    for (std::uint64_t ahead = 0; ahead + 1 < std::min(room, prefetch_distance + 3); ahead += 2)
      prefetch_for_write(&writer.journal().entry(writer.head() + ahead));
    return room;
  }
};

class OutLinks {
 public:
  /// How many messages may be published before they are announced.
  static constexpr std::size_t longest_run = proto::max_frame_parcels;

  explicit OutLinks(Endpoint& endpoint) : endpoint_(endpoint) {}

  /// The links that take messages, as of the last refresh.
  [[nodiscard]] std::span<OutLink> open() { return links_; }
  /// The link of a queue or a broadcast, if it has just one, that is lossless, none is retired, nothing is
  /// retained or tapped, and the daemon has changed nothing. Else null.
  [[nodiscard]] OutLink* sole() const { return endpoint_.has_changed() ? nullptr : sole_; }

  /// The same, if it has side taps.
  [[nodiscard]] OutLink* sole_beside_taps() const { return endpoint_.has_changed() ? nullptr : tapped_; }
  [[nodiscard]] TapLinks& taps() { return taps_; }
  /// Null unless the channel retains messages.
  [[nodiscard]] proto::JournalWriter* keeper() { return keeper_ ? &*keeper_ : nullptr; }
  /// Whether only the room of the open links limits a send.
  [[nodiscard]] bool are_unhindered() const { return retired_.empty() && returned_ == 0 && !awaits_era_; }

  /// Commits a mark. No link takes a message until the daemon has replaced them.
  void ask_for_mark(std::uint64_t number);
  [[nodiscard]] bool awaits_era() const { return awaits_era_; }

  void refresh_if_due() {
    // A retired link is looked at now and then, since nothing announces that it has drained.
    if (endpoint_.has_changed() || (!retired_.empty() && order_ % 64 == 0)) [[unlikely]]
      refresh();
  }
  /// How many messages may wait on each open link. What waits on retired links or for redelivery narrows it,
  /// or each restart of a receiver would add a whole capacity.
  std::uint64_t window() { return are_unhindered() ? UINT64_MAX : narrowed_window(); }
  /// How many messages wait on retired links for the receiver of this one.
  std::uint64_t count_ahead_of(const OutLink& link);
  /// How many messages wait on lossless links, retired ones included.
  std::uint64_t count_queued();
  /// The same without a refresh, so that it works in a session that has ended.
  std::uint64_t count_known_queued();

  /// Before a wait for room: stays awake for a receiver that has just been woken. If this sender slept until
  /// then, the receiver would fall asleep again while it woke, and so on for every queue's worth of messages.
  void await_waking(Deadline& deadline);

  /// The next message gets this number as its send order. A requester numbers its calls with it.
  void set_order(std::uint32_t order) { order_ = order; }

  /// Passes on a ticket that this client holds. The link has room. From here on the message is delivered,
  /// whatever becomes of this process.
  void publish(OutLink& link, proto::Handle held, proto::Extras extras) {
    publish(link, held, extras, moment_on(link));
  }
  void publish(OutLink& link, proto::Handle held, proto::Extras extras, proto::Moment moment) {
    link.writer.publish(held, extras, order_++, moment);
    ++published_;
    prefetch_entry(link.writer);
  }
  /// Passes on the message's own ticket, and empties it.
  void publish(OutLink& link, Message& message) { publish(link, message, moment_on(link)); }
  void publish(OutLink& link, Message& message, proto::Moment moment) {
    const proto::Extras extras = MessageAccess::extras(message);
    publish(link, MessageAccess::handle(message), extras, moment);
    endpoint_.count_message(extras.size);
    MessageAccess::forget(message, endpoint_);
  }
  /// The same for each message, at less cost.
  void publish(OutLink& link, std::span<Message> messages);

  /// Tells the receiver of what was published on `link` since the last announcement.
  void announce(OutLink& link) {
    const std::size_t count = std::exchange(published_, 0);
    proto::fence();  // pairs with the receiver's after it posts a notice or changes the wire
    call_if_needed(link, count);
  }
  /// The same after one message was published on each open link.
  void announce_one_on_each() {
    published_ = 0;
    proto::fence();
    for (OutLink& link : links_) call_if_needed(link, 1);
  }

 private:
  proto::Moment moment_on(OutLink& link) const {
    return link.stopwatch.moment_of(1, endpoint_.client().clock());
  }
  void refresh();
  void adopt_offered();
  std::uint64_t narrowed_window();
  void call_if_needed(OutLink& link, std::size_t count) {
    if (link.end.may_other_sleep() || !link.outlet.is_idle(link.writer.journal()) || has_rivals_) [[unlikely]]
      call_receiver(link, count);
  }
  void call_receiver(OutLink& link, std::size_t count);
  void wake_rivals(std::size_t count);

  static void prefetch_entry(const proto::JournalWriter& writer) {
    constexpr std::uint64_t ahead = OutLink::prefetch_distance;
    if (writer.known_room() > ahead + 1) prefetch_for_write(&writer.journal().entry(writer.head() + ahead));
  }

  Endpoint& endpoint_;
  std::vector<OutLink> links_;
  std::vector<OutLink>
      retired_;  // their receivers have left or their era is over; kept while they hold messages
  TapLinks taps_;
  std::optional<proto::JournalWriter> keeper_;
  OutLink* sole_ = nullptr;
  OutLink* tapped_ = nullptr;
  std::uint64_t returned_ = 0;  // see EndpointSlot
  std::uint64_t order_ = 0;
  std::uint32_t published_ = 0;  // how many are yet to be announced
  std::uint32_t marks_asked_ = 0;
  bool awaits_era_ = false;
  bool has_woken_ = false;   // a receiver, since it last waited for one to wake
  bool has_rivals_ = false;  // it has several receivers, and each message is for any of them
};

}  // namespace shmbroker::detail
