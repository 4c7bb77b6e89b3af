// A session's links: their ids, their journals, and the two words that give each an owner at either end.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/sweeper.hpp"
#include "proto/journal.hpp"

namespace shmbroker::core {

class Links {
 public:
  Links(Context& context, Sweeper& sweeper);

  /// Whether `count` more of that capacity can be created.
  [[nodiscard]] bool has_room(std::size_t count, std::uint32_t capacity) const;
  /// Fills in the serial and the journal. There must be room.
  LinkId create(LinkRecord link);
  void remove(LinkId id);

  [[nodiscard]] proto::Journal journal(LinkId id) const;
  /// Steps over what a dead receiver claimed but did not acknowledge.
  void skip_claimed(LinkId id) const;

  /// Of a lossless link.
  [[nodiscard]] std::uint64_t count_queued(LinkId id) const;
  /// What has become of its messages. That of a lossy link counts as discarded what its receiver has taken.
  [[nodiscard]] proto::Tally tally(LinkId id) const;

  /// Releases what is queued on a link whose messages nobody can want any more, as far as `allowance` goes.
  /// True if it is empty then.
  bool discard_queue(LinkId id, std::size_t& allowance) const;
  /// Releases the oldest messages that `is_needed` picks, up to `most` of each lossy link. False if it picks
  /// none.
  bool shed(std::uint32_t most, const std::function<bool(TicketId)>& is_needed) const;

  /// Releases all but the newest `count` messages of a channel's keepers, and gives those that are empty
  /// then.
  [[nodiscard]] std::vector<LinkId> trim_keepers(ChannelId channel, std::size_t count) const;

  /// Whether the endpoint at that end is done with it. If it never saw the link, this takes it back.
  [[nodiscard]] static bool withdraw(proto::Word64& end);

  // After a commit, these bring control memory in line with the records. Both may be repeated.
  void publish(LinkId id) const;
  void publish_removals();

  [[nodiscard]] std::uint64_t charged_bytes() const { return charge_.amount(); }

 private:
  void evict(const proto::Journal& journal, proto::Handle handle) const;

  Context& context_;
  Sweeper& sweeper_;
  std::set<LinkId> lossy_;
  ExtentSet free_journals_{{0, proto::journals_size}};
  std::vector<LinkId> removed_;
  std::vector<Extent> spent_journals_;  // of those
  Charge charge_;
};

}  // namespace shmbroker::core
