// A session's leases, and what they take of its segments and tickets.
// Every public change is committed when the call returns, unless it says otherwise.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "core/context.hpp"
#include "core/memories.hpp"
#include "core/space.hpp"
#include "core/usage.hpp"

namespace shmbroker::core {

/// The shape of a lease.
struct Shape {
  std::uint64_t slot_size = 0;  // 0 for bare tickets
  std::uint32_t slots = 0;
  MemoryId segment = 0;
  std::uint32_t group = 0;
  std::uint32_t span = 1;
  bool in_annex = false;  // in a memory of its own, which counts against the segment's size

  [[nodiscard]] std::uint64_t bytes() const { return proto::round_up(slot_size * slots, proto::page_size); }
  [[nodiscard]] std::uint64_t cost() const { return bytes() + slots * sizeof(proto::Ticket); }
};

/// Where a lease would go, or what is in its way.
struct Fit {
  proto::Obstacle obstacle = proto::Obstacle::none;
  Extent extent{};
  TicketId first_ticket = 0;
  std::uint64_t new_bytes = 0;  // what it would add to the account
};

using Survey = std::vector<Usage>;

class Arena {
 public:
  /// Builds the indexes from the records, and undoes a revocation that a restart cut short.
  explicit Arena(Context& context);

  /// One that the store has.
  void add_segment(const MemoryRecord& segment);

  /// For `nobody`, a place outside every reserve and with no cap.
  [[nodiscard]] Fit fit(ClientId client, Shape shape) const;
  /// Throws std::system_error if an annex cannot be made, and has then changed nothing.
  LeaseId lend(EndpointId endpoint, Shape shape, const Fit& fit);

  /// Takes a lease back if every slot is free, with no help from its client.
  bool revoke(LeaseId id);
  /// The same, or else it ends all allocation from the lease and takes back the pages that no message
  /// touches.
  void reclaim(LeaseId id);
  /// Takes back some of the leases that nobody allocates from any more, where their last slot has returned.
  void collect_retired();

  // These three leave the commit to the caller.
  void retire(EndpointId endpoint);
  void set_reserve(ClientId client, Extent extent);
  void forget(ClientId client);

  /// With the holes that reclaim() would take back.
  [[nodiscard]] Usage usage_of(LeaseId id, const Passing& is_passing = {}) const;
  /// Of all leases, the idle ones first and then the emptiest. It reads every ticket.
  [[nodiscard]] Survey survey(const Passing& is_passing = {}) const;
  /// Of the idle leases alone. It reads few tickets of the others.
  [[nodiscard]] Survey survey_idle() const;
  /// What is free or in those holes: in a client's reserve, or for `nobody` outside every reserve.
  [[nodiscard]] ExtentSet obtainable(ClientId reserve_of, const Survey& survey) const;
  /// From then on, no lease is protected for being fresh.
  [[nodiscard]] TimePoint protected_until() const { return protected_until_; }

  /// Whose reserve a lease lies in, or nobody.
  [[nodiscard]] ClientId reserve_around(const LeaseRecord& lease) const;
  [[nodiscard]] MemoryId segment_of(const LeaseRecord& lease) const;
  [[nodiscard]] const LeaseRecord* lease_of(TicketId ticket) const;
  [[nodiscard]] std::uint64_t leased_by(ClientId client) const;
  /// Of the leases that the endpoint allocates that group from, with their tickets.
  [[nodiscard]] std::uint64_t cost_of(EndpointId endpoint, std::uint32_t group) const;

  /// Tells the clients and the accounts what has changed.
  void publish();

  /// Whether the client could be given one more annex.
  [[nodiscard]] bool can_annex(ClientId client) const;
  [[nodiscard]] bool has_lease_in(MemoryId annex) const { return annexes_.contains(annex); }
  [[nodiscard]] std::uint64_t annexed_bytes(std::optional<MemoryId> segment = {}) const;

  [[nodiscard]] const Space& payload() const { return payload_; }
  [[nodiscard]] std::uint64_t free_tickets() const { return tickets_.free().total() / sizeof(proto::Ticket); }

  // The rest is in arena_pages.cpp.

  [[nodiscard]] bool is_pinned() const { return is_pinned_; }
  /// What pin() would add to the account.
  [[nodiscard]] std::uint64_t unpinned_bytes() const {
    return is_pinned_ ? size_ - payload_.committed().total() : 0;
  }
  /// Counts prefaulted segments as committed from end to end.
  void pin();

  [[nodiscard]] std::uint64_t charged_bytes() const { return charge_.amount(); }
  /// Of those, what is in no lease and can go back to the kernel.
  [[nodiscard]] std::uint64_t spare_bytes() const;
  /// What reclaiming the lease would add to that.
  [[nodiscard]] std::uint64_t gain_from(const Usage& usage) const;
  /// The spare bytes once all leases are reclaimed.
  [[nodiscard]] std::uint64_t reclaimable_bytes(const Survey& survey) const;
  /// By how much the pages of messages would exceed the session's size with `bytes` more.
  [[nodiscard]] std::uint64_t oversize_with(std::uint64_t bytes) const;
  /// Returns a bounded share of `bytes` of spare pages to the kernel, and tells how much that was.
  std::uint64_t shed(std::uint64_t bytes);
  /// The same, after it has reclaimed leases until that much is spare.
  std::uint64_t give_back(std::uint64_t bytes);
  /// The starts and ends of the tickets that may have pages.
  [[nodiscard]] std::vector<std::uint32_t> ticket_ranges() const;

 private:
  /// Tickets have addresses too, above those of all memories.
  static constexpr std::uint64_t tickets_base = std::uint64_t{1} << 54U;
  static Extent extent_of(TicketId first, std::uint64_t count) {
    return {tickets_base + first * sizeof(proto::Ticket), count * sizeof(proto::Ticket)};
  }
  static TicketId ticket_at(std::uint64_t address) {
    return static_cast<TicketId>((address - tickets_base) / sizeof(proto::Ticket));
  }

  [[nodiscard]] std::optional<std::uint64_t> place(Shape shape) const;
  [[nodiscard]] bool is_in_annex(const LeaseRecord& lease) const;
  [[nodiscard]] bool is_protected(LeaseId id) const;
  [[nodiscard]] bool is_idle(LeaseId id) const;
  void index(LeaseId id, const LeaseRecord& lease);
  void release(const LeaseRecord& lease, const std::vector<Extent>& pieces);
  void roll_back(const LeaseRecord& lease, std::uint32_t slots);
  void retire_lease(LeaseId id);
  void save_pages();

  Context& context_;
  Store& store_;
  std::uint64_t size_ = 0;
  bool is_pinned_ = false;  // no page goes back to the kernel
  Space payload_;
  Space tickets_;
  std::map<ClientId, ExtentSet> reserves_;  // their unleased parts
  std::map<MemoryId, LeaseId> annexes_;
  std::map<TicketId, LeaseId> by_ticket_;
  std::map<ClientId, std::uint64_t> leased_;
  std::map<std::pair<EndpointId, std::uint32_t>, std::uint64_t> costs_;
  std::uint64_t pieces_ = 0;  // of all trimmed leases
  std::set<LeaseId> retired_;
  std::vector<LeaseId> newly_retired_;
  LeaseId next_retired_ = 0;                            // to look at
  mutable std::map<LeaseId, std::uint32_t> busy_slot_;  // where a lease was last found in use
  std::map<EndpointId, TimePoint> fresh_until_;
  TimePoint protected_until_{};
  Charge charge_;
};

}  // namespace shmbroker::core
