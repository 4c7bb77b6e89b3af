// A session's segments and tickets: which extents are leased, reserved or free, and which have pages.
// Every public change is committed when the call returns, unless it says otherwise.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "core/context.hpp"
#include "core/memories.hpp"

namespace shmbroker::core {

/// The shape of a lease.
struct Shape {
  std::uint64_t slot_size = 0;  // 0 for bare tickets
  std::uint32_t slots = 0;
  MemoryId segment = 0;

  [[nodiscard]] std::uint64_t bytes() const { return proto::round_up(slot_size * slots, proto::page_size); }
};

/// Where a lease would go, or what is in its way.
struct Fit {
  proto::Obstacle obstacle = proto::Obstacle::none;
  Extent extent{};
  TicketId first_ticket = 0;
  std::uint64_t new_bytes = 0;  // what it would add to the account
};

class Arena {
 public:
  /// Builds the indexes from the records, and undoes a revocation that a restart cut short.
  explicit Arena(Context& context);

  /// For `nobody`, a place outside every reserve and with no cap.
  [[nodiscard]] Fit fit(ClientId client, Shape shape, Extent avoid = {}) const;
  LeaseId lend(EndpointId endpoint, Shape shape, const Fit& fit);

  /// Takes a lease back if every slot is free, with no help from its client.
  bool revoke(LeaseId id);
  /// Whether a revocation would succeed now, and take nothing from a call that is about to use it.
  [[nodiscard]] bool is_idle(LeaseId id) const;
  /// Takes back the leases that nobody allocates from any more, where their last slot has returned.
  void collect_retired();

  // These three leave the commit to the caller.
  void retire(EndpointId endpoint);
  void set_reserve(ClientId client, Extent extent);
  void forget(ClientId client);

  /// What is free or idle in a client's reserve, or for `nobody` outside every reserve.
  [[nodiscard]] ExtentSet obtainable(ClientId reserve_of) const;
  /// What is free outside every reserve, or will be once the messages that are queued now have passed.
  [[nodiscard]] ExtentSet flowing() const;
  [[nodiscard]] bool has_flowing_slot(EndpointId endpoint, std::uint64_t size) const;
  /// Stops allocation from the leases that overlap `extent`.
  void retire(Extent extent);
  /// From then on, no lease is protected for being fresh.
  [[nodiscard]] TimePoint protected_until() const { return protected_until_; }
  /// Revokes the idle leases that overlap `extent`.
  void clear(Extent extent);

  /// What pin() would add to the account.
  [[nodiscard]] std::uint64_t unpinned_bytes() const { return is_pinned_ ? size_ - committed_.total() : 0; }
  /// Counts prefaulted segments as committed from end to end.
  void pin();

  /// Committed bytes that nobody uses: unleased, or in idle leases.
  [[nodiscard]] std::uint64_t spare_bytes() const;
  /// Returns a bounded share of `bytes` to the kernel, and tells how much that was.
  std::uint64_t give_back(std::uint64_t bytes);

  [[nodiscard]] std::uint64_t unleased_bytes() const { return unleased_.total(); }

  [[nodiscard]] std::uint64_t charged_bytes() const { return charge_.amount(); }
  [[nodiscard]] std::uint64_t leased_by(ClientId client) const;
  [[nodiscard]] std::uint64_t slots_of(EndpointId endpoint, std::uint64_t slot_size) const;

 private:
  void index(LeaseId id, const LeaseRecord& lease);
  /// Whose reserve a lease lies in, or nobody.
  [[nodiscard]] ClientId reserve_around(const LeaseRecord& lease) const;
  ExtentSet& space_around(const LeaseRecord& lease);
  void roll_back(const LeaseRecord& lease, std::uint32_t slots);
  /// The roots and heads that some client holds, itself or by a reference.
  [[nodiscard]] std::set<TicketId> held_buffers() const;
  [[nodiscard]] bool is_flowing(const LeaseRecord& lease, const std::set<TicketId>& held) const;
  void retire_lease(LeaseId id);
  std::uint64_t give_back_tickets();
  void note_committed(Extent extent);
  void publish();

  Context& context_;
  Store& store_;
  std::uint64_t size_ = 0;
  bool is_pinned_ = false;  // no page goes back to the kernel
  ExtentSet unleased_;
  ExtentSet committed_;
  ExtentSet free_tickets_{{0, proto::max_tickets}};
  std::map<ClientId, ExtentSet> reserves_;  // their unleased parts
  std::map<std::uint64_t, LeaseId> by_offset_;
  std::map<ClientId, std::uint64_t> leased_;
  std::map<std::pair<EndpointId, std::uint64_t>, std::uint64_t> slots_;
  std::set<LeaseId> retired_;
  mutable std::map<LeaseId, std::uint32_t> busy_slot_;  // where a lease was last found in use
  std::map<EndpointId, TimePoint> fresh_until_;
  TimePoint protected_until_{};
  Charge charge_;
};

}  // namespace shmbroker::core
