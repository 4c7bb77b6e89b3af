// Finds out who still holds messages of a channel that would redeliver them, once its senders have ended and
// its queues are empty. Clients tell the daemon of no release, so this scans the tickets now and then.
//
// The holders live, and a message may move to another ticket during a scan when it is first shared. So a
// client counts as a holder if either of the last two scans has found it.
#pragma once

#include <map>
#include <set>

#include "core/links.hpp"

namespace shmbroker::core {

inline bool may_redeliver(const ChannelRecord& channel, const proto::Ticket& ticket) {
  return proto::extras_of(ticket).redeliveries < channel.redeliver.value_or(0);
}

class Holdings {
 public:
  struct Finding {
    std::set<ClientId> holders;
    bool stands_still = false;  // none of them has let go of a message for a long while
  };

  Holdings(Context& context, const Links& links) : context_(context), links_(links) {}

  /// Starts to watch the channel. Empty until two scans are done.
  const std::optional<Finding>& of(ChannelId channel) { return watches_[channel].finding; }
  /// The channel is gone, or may have been received from.
  void forget(ChannelId channel) { watches_.erase(channel); }

  /// Does a bounded part of a scan, if one is due.
  void step();
  [[nodiscard]] std::optional<TimePoint> due() const;

 private:
  using Counts = std::map<ClientId, std::uint64_t>;
  struct Watch {
    std::optional<Counts> counting;  // during a scan that began after the watch did
    std::optional<Counts> last;
    std::optional<Finding> finding;
    TimePoint changed{};
    std::optional<TimePoint> due = TimePoint{};  // empty once nobody holds anything
  };

  void count(TicketId id);
  [[nodiscard]] std::optional<ClientId> holder_of(const proto::Ticket& ticket) const;
  void conclude(Watch& watch, TimePoint now) const;

  Context& context_;
  const Links& links_;
  std::map<ChannelId, Watch> watches_;
  std::optional<LeaseId> cursor_;  // while scanning
  TimePoint began_{};
};

}  // namespace shmbroker::core
