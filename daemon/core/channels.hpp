// Who is linked to whom, and when a stream has ended.
//
// An open sender has one link that is not retired to each receiver, or one with no receiver if there is none.
// A link keeps its sender for life. When its receiver leaves it goes, whole, to another, and is retired
// there. On a broadcast a link has one receiver for life, and what is left in it is released. It is removed
// once it is drained, both its ends have let go, and no other receiver visits it.
//
// A side tap has links as the receiver of a broadcast has, whatever the pattern. They are outside the
// channel's counts, and so is the keeper that each sender of a channel with `retain` has.
#pragma once

#include <set>
#include <vector>

#include "core/holdings.hpp"
#include "proto/messages.hpp"

namespace shmbroker::core {

/// A tally is a sum of corrections. It can fall below zero for a moment, or for a channel that is older than
/// the daemon's release.
inline proto::Tally at_least_zero(proto::Tally tally) {
  for (std::uint64_t* count : {&tally.addressed, &tally.received, &tally.discarded}) {
    if (static_cast<std::int64_t>(*count) < 0) *count = 0;
  }
  return tally;
}

/// Whether what is queued for that receiver is for it alone.
inline bool has_own_copies(const EndpointRecord& receiver, const ChannelRecord& channel) {
  return channel.pattern == Pattern::broadcast || receiver.is_side_tap();
}

class Channels {
 public:
  Channels(Context& context, Sweeper& sweeper);

  /// Makes sure that one more endpoint can be added, and returns the id that it will have. Throws
  /// proto::Refusal.
  EndpointId make_room_for(proto::Role role);
  /// Adds an endpoint that has no channel, and commits.
  EndpointId add(const EndpointRecord& endpoint);
  /// Adds a sender or a receiver, commits and publishes. Throws proto::Refusal, and has then changed nothing.
  /// Empty if `afford`, which is asked for the bytes of the new journals, says to try again later.
  std::optional<EndpointId> open(EndpointRecord endpoint, const proto::Open& request,
                                 const std::function<bool(std::uint64_t)>& afford);
  [[nodiscard]] proto::Opened describe(EndpointId id) const;

  /// Removes an endpoint. The caller goes on to settle().
  void part(EndpointId id, proto::Parting parting);

  /// A link for the daemon to write in place of the dead `writer`, if there is room for one. Commits.
  std::optional<LinkId> open_redelivery(ChannelId channel, ClientId writer, std::uint32_t capacity);
  /// Ends the links that a dead client was still the writer of. The caller goes on to settle().
  void forget(ClientId client);

  /// Releases what the channel retains. Throws proto::Refusal. The caller goes on to settle().
  void purge_retained(const std::string& name, bool dry_run);

  /// Has settle() look for the marks that those endpoints have set, or are done with.
  void look_for_marks(const std::set<EndpointId>& endpoints);
  /// Has settle() look at those links.
  void look_at(const std::set<LinkId>& links) { unsettled_links_.insert(links.begin(), links.end()); }
  /// Commits, moves the links and streams that have changed on as far as they can go, and publishes.
  /// False if links are left to remove in another turn.
  bool settle();

  /// When settle() has to run again, although nobody rings.
  [[nodiscard]] std::optional<TimePoint> due() const { return holdings_.due(); }

  [[nodiscard]] const Links& links() const { return links_; }
  /// Of every channel, from its creation until now.
  [[nodiscard]] std::map<ChannelId, proto::Tally> tallies() const;

 private:
  [[nodiscard]] std::vector<EndpointId> members(ChannelId channel, proto::Role role) const;
  [[nodiscard]] bool has_members(ChannelId channel, proto::Role role) const;
  LinkRecord& edit_link(LinkId id);
  void note_changed(LinkId id);
  void note_change_for(ChannelId channel, proto::Role role);
  [[nodiscard]] std::vector<EndpointId> heirs_in(ChannelId channel, bool was_open) const;
  EndpointId add_endpoint(EndpointRecord endpoint);
  /// The receivers and the side taps.
  [[nodiscard]] std::vector<EndpointId> readers(ChannelId channel) const;
  [[nodiscard]] std::uint32_t count_old_senders(ChannelId channel) const;
  void part_sender(EndpointId id, const EndpointRecord& endpoint, proto::Parting parting);
  void part_receiver(EndpointId id, const EndpointRecord& endpoint, proto::Parting parting);
  void desert(ChannelId id);
  void hand_over(EndpointId receiver, const EndpointRecord& record);
  void end_visit(EndpointId receiver, ChannelId channel);
  void end_calls(EndpointId leaver, const EndpointRecord& endpoint);
  [[nodiscard]] proto::Tally tally_of(EndpointId id) const;
  void flush();

  // These are in wiring.cpp.
  struct Wiring {
    std::size_t links = 0;
    std::uint32_t capacity = 0;  // the largest
  };
  /// What connecting that endpoint takes at most.
  [[nodiscard]] Wiring wiring_of(const EndpointRecord& endpoint, const ChannelRecord& channel) const;
  void link(EndpointId sender, EndpointId receiver);
  void connect_sender(EndpointId id);
  void connect_receiver(EndpointId id);
  void add_keepers(ChannelId channel);

  // These are in streams.cpp.
  struct Allowance {
    std::size_t removals = 512;  // each frees a journal, by a system call
    std::size_t discards = 16384;
    std::set<EndpointId> trimmed;  // lossy receivers, each of which is dealt with once
  };
  void note_reported_ends(ChannelId channel);
  void settle_link(LinkId id, Allowance& allowance);
  bool turn_visitors_away(LinkId id);
  void note_returned(LinkId id, std::uint64_t count);
  void remove_link(LinkId id, Allowance& allowance);
  void drop_older_backlogs(EndpointId receiver, Allowance& allowance);
  void settle_stream(ChannelId id);
  void settle_keepers(ChannelId id, std::size_t count);
  void vacate_channel(ChannelId id);
  void remove_channel(ChannelId id);
  void give_gauge(ChannelRecord& channel);
  [[nodiscard]] bool is_at_end(EndpointId receiver, const Holdings::Finding* holding) const;
  [[nodiscard]] bool is_held(ChannelId channel);
  void reopen_stream(ChannelId channel);
  void publish_endpoints(const std::set<EndpointId>& ids) const;

  // These are in marks.cpp.
  [[nodiscard]] bool has_enough_senders(ChannelId channel) const;
  [[nodiscard]] std::uint64_t first_era_for(const EndpointRecord& endpoint) const;
  /// False if it has to wait for room for the sender's new links.
  bool take_mark(EndpointId id, bool is_parting);
  void insert_mark(ChannelId channel, std::uint64_t era, std::uint64_t number);
  [[nodiscard]] bool is_repetition(EndpointId id, std::uint64_t number) const;
  void note_complete(ChannelId channel);
  void note_progress(ChannelId channel);
  void settle_marks(ChannelId id);
  void ripen(ChannelId id);
  void make_due(EndpointId receiver);
  [[nodiscard]] bool has_links_up_to(By by, std::uint32_t value, std::uint64_t era) const;
  [[nodiscard]] std::uint64_t oldest_era_in_use(ChannelId channel) const;

  Context& context_;
  Store& store_;
  Sweeper& sweeper_;
  Links links_;
  Holdings holdings_;
  std::map<std::string, ChannelId> by_name_;
  // For the next flush().
  std::set<LinkId> unpublished_links_;
  std::set<EndpointId> unpublished_endpoints_;
  std::set<std::pair<ChannelId, proto::Role>> unpublished_roles_;
  // For the next settle().
  std::set<LinkId> unsettled_links_;
  std::set<ChannelId> unsettled_channels_;
  std::set<EndpointId> marking_;  // senders whose mark is yet to be taken
  std::set<LinkId> spent_;        // nothing more comes of them, but their receiver has yet to let go
  std::set<ChannelId> dormant_;   // all that is left is an end of stream for a receiver to come
  std::set<ChannelId> drained_;   // no message can reach any receiver
  std::set<EndpointId> at_end_;   // receivers for which the stream has ended, maybe ahead of the others
  std::map<ChannelId, std::map<LinkId, std::uint64_t>> returned_;  // what waits on the links that redeliver
  ExtentSet gauges_;                                               // in use
  std::size_t next_heir_ = 0;
  Charge charge_;
  Charge endpoint_charge_;  // the most that there have been at once, since the pipe of each id stays
};

}  // namespace shmbroker::core
