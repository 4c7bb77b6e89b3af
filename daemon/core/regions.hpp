// A session's regions: their creation, their creators, and their end.
//
// A region keeps the leases of its blocks for life, so that a later creator finds every block that is out.
// One that has no creator, and is not kept for another, ends when its last block has returned.
#pragma once

#include "core/lender.hpp"

namespace shmbroker::core {

class Regions {
 public:
  /// Removes the files that a restart left without a record.
  Regions(Context& context, Arena& arena, Lender& lender);

  /// Creates or takes up a region for the endpoint that will have the id `creator`, and fills in its record.
  /// Leaves the commit to the caller. False means: ask again next turn. Throws proto::Refusal.
  bool claim(const proto::RegionSettings& settings, EndpointId creator, EndpointRecord& endpoint);
  /// It has the id of a region, and pages like the first segment's. Empty means: ask again next turn.
  std::optional<MemoryId> add_segment(const std::string& name, const proto::SessionSettings& settings);
  [[nodiscard]] std::vector<proto::LeaseFacts> leases_of(MemoryId region) const;
  /// Leaves the commit to the caller.
  void part(MemoryId region, proto::Parting parting);

  /// After a commit: ends the regions that are due, and publishes.
  void settle();
  void publish();

  [[nodiscard]] std::uint64_t charged_bytes() const { return bytes_.amount(); }

 private:
  bool create(const proto::RegionSettings& settings, MemoryId& id, bool is_added = false);
  bool return_leases(MemoryId region);

  Context& context_;
  Store& store_;
  Arena& arena_;
  Lender& lender_;
  Charge bytes_;  // and what huge pages round a segment up by
  Charge fds_;    // of the segments too
};

}  // namespace shmbroker::core
