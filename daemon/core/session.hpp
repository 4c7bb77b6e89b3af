// One session: its clients, and the turn in which it acts on what they wrote to control memory.
// A turn looks at state, not at events, so a lost doorbell or a restart costs time and nothing else.
// Flags only say where to look first.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "core/access.hpp"
#include "core/attention.hpp"
#include "core/channels.hpp"
#include "core/lender.hpp"
#include "core/liveness.hpp"
#include "core/reaper.hpp"
#include "core/regions.hpp"
#include "core/standstills.hpp"
#include "core/unread.hpp"

namespace shmbroker::core {

/// For the log.
std::string name_of(const ClientRecord& client);

class Session {
 public:
  /// `store` holds a committed session: a new one, or one from before a restart.
  Session(Host& node, Accounts& accounts, Treasurer& treasurer, std::unique_ptr<SessionHost> host,
          Store store);

  [[nodiscard]] const SessionRecord& record() const { return context_.store.session(); }
  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] std::uint64_t token() const { return host_->token(); }
  [[nodiscard]] Arena& arena() { return arena_; }
  [[nodiscard]] bool has_clients() const { return !context_.store.clients.empty(); }
  [[nodiscard]] bool is_cleaning_up() const { return reaper_.has_work() || behind_; }
  [[nodiscard]] bool is_being_joined() const { return being_joined_; }

  // Requests. They throw proto::Refusal. An empty result means: ask again after a turn.
  std::optional<proto::Joined> join(const Peer& peer, const proto::Join& request);
  std::optional<proto::Opened> open(ClientId client, std::uint64_t request_id, const proto::Open& request);
  void listen(ClientId client, LinkId link);
  proto::Mapped map(ClientId client, MemoryId memory);
  void note_prepared(MemoryId memory);
  void check_settings(const proto::SessionSettings& settings) const;
  proto::Description describe();
  void make_persistent();
  void purge_retained(const std::string& channel, bool dry_run) {
    channels_.purge_retained(channel, dry_run);
  }

  /// A client is charged for one connection whether it has one or not, so that it can always come back.
  /// That connection shares the charge. Null while one does.
  [[nodiscard]] std::shared_ptr<Charge> vacant_seat(ClientId client) const;

  [[nodiscard]] Liveness& liveness() { return liveness_; }
  /// Has the next turn look at all records, and not only at those that clients have flagged.
  void look_at_everything();

  /// Does a bounded amount of work, and returns when it wants another turn. Throws Corruption.
  std::optional<TimePoint> turn();

  /// Makes every call of every client fail from now on, or with Fate::running just ends.
  void end(proto::Fate fate);

 private:
  struct ClientCharges {
    ClientCharges(Accounts& accounts, std::uint32_t uid)
        : client(accounts, uid, Resource::clients, 1),
          seat(std::make_shared<Charge>(accounts, uid, Resource::fds, 1)) {}

    Charge client;
    std::shared_ptr<Charge> seat;
  };

  std::optional<Extent> find_reserve(std::uint64_t bytes, MemoryId segment);
  [[nodiscard]] MemoryId check_segment(std::uint64_t segment) const;
  /// `first` are those that the session started with. Empty means: ask again next turn.
  std::optional<MemoryId> choose_segment(const proto::Join& request, const std::vector<MemoryRecord>& first);
  void admit_old_client() const;
  void count_old_clients() const;
  [[nodiscard]] std::vector<proto::ChannelFacts> describe_channels();
  std::optional<EndpointId> add_endpoint(ClientId client, std::uint64_t request_id,
                                         const proto::Open& request);

  /// Removes the endpoints that were closed, or whose client is departing. False if time ran out first.
  bool part_endpoints(TimePoint until);
  void remove(ClientId client, const Estate& estate);

  std::unique_ptr<SessionHost> host_;
  Context context_;
  Charge session_charge_;
  Charge fd_charge_;
  std::map<ClientId, ClientCharges> client_charges_;
  Attention attention_;
  Liveness liveness_;
  Arena arena_;
  Lender lender_;
  Regions regions_;
  Sweeper sweeper_;
  Channels channels_;
  Reaper reaper_;
  Unread unread_;
  Standstills standstills_;
  std::set<EndpointId> maybe_parting_;
  std::map<ClientId, Estate> departing_;  // dead, and holding nothing any more
  bool behind_ = false;                   // endpoints or links are left to remove
  bool being_joined_ = false;
  bool wake_all_ = true;  // whoever ran before us may have died between a write and its wake
};

}  // namespace shmbroker::core
