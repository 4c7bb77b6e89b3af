// Who is linked to whom, and when a stream has ended.
//
// An open sender has one link that is not retired to each receiver, or one with no receiver if there is none.
// A link keeps its sender for life. When its receiver leaves it goes, whole, to another, and is retired
// there. It is removed once nobody writes to it, it is drained, and its receiver has let go.
#pragma once

#include <set>
#include <vector>

#include "core/links.hpp"
#include "proto/messages.hpp"

namespace shmbroker::core {

class Channels {
 public:
  explicit Channels(Context& context);

  /// Commits and publishes. Throws proto::Refusal, and has then changed nothing.
  /// Empty if `afford`, which is asked for the bytes of the new journals, says to try again later.
  std::optional<proto::Opened> open(ClientId client, std::uint64_t request_id, const proto::Open& request,
                                    const std::function<bool(std::uint64_t)>& afford);

  /// Removes an endpoint. The caller goes on to settle().
  void part(EndpointId id, proto::Parting parting);

  /// A link for the daemon to write in place of the dead `writer`, if there is room for one. Commits.
  std::optional<LinkId> open_redelivery(ChannelId channel, ClientId writer, std::uint32_t capacity);
  /// Ends the links that a dead client was still the writer of. The caller goes on to settle().
  void forget(ClientId client);

  /// Commits, moves every link and stream on as far as it can go, and publishes.
  /// False if links are left to remove in another turn.
  bool settle();

  [[nodiscard]] const Links& links() const { return links_; }

 private:
  [[nodiscard]] std::vector<EndpointId> members(ChannelId channel, proto::Role role) const;
  [[nodiscard]] std::vector<EndpointId> heirs_in(ChannelId channel) const;
  [[nodiscard]] proto::Opened describe(EndpointId id) const;
  EndpointId add_endpoint(EndpointRecord endpoint);
  void connect(EndpointId id, const std::vector<EndpointId>& peers);
  void hand_over(EndpointId receiver, ChannelId channel);
  void note_reported_ends(ChannelId channel);
  std::set<ChannelId> remove_finished_links(std::size_t& allowance);
  void update_streams(const std::set<ChannelId>& busy);
  void flush();

  Context& context_;
  Store& store_;
  Links links_;
  std::set<ChannelId> changed_;  // to publish at the next flush
  std::set<ChannelId> drained_;
  std::size_t next_heir_ = 0;
  Charge charge_;
  Charge endpoint_charge_;  // the most that there have been at once, since the pipe of each id stays
};

}  // namespace shmbroker::core
