// Lets go of tickets on behalf of the dead and the absent, and frees the roots that a death left suspect.
//
// A ticket that waits for it is held by `nobody`, and a suspect root is marked in its count. So both lists
// follow from the tickets, and after a restart the reaper's scan makes them again.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "core/context.hpp"

namespace shmbroker::core {

class Sweeper {
 public:
  explicit Sweeper(Context& context) : context_(context) {}

  /// Takes a ticket that no live process can change.
  void discard(TicketId id);
  void note_suspect(proto::Handle root) { suspects_.try_emplace(root.pack()); }

  /// Does a bounded amount of work, and wakes whoever waits for what came back.
  void step();
  [[nodiscard]] bool is_busy() const { return !held_.empty() || !waiters_.empty(); }
  /// Live clients can keep a search going, so no request waits for one.
  [[nodiscard]] bool is_searching() const { return cursor_.has_value(); }

  // For proto::let_go.
  void hold(TicketId id) { held_.push_back(id); }
  void wake(EndpointId id) { waiters_.insert(id); }

 private:
  struct Suspect {
    std::optional<TicketId> witness;      // a ticket that was last seen to name it
    std::optional<std::uint64_t> shares;  // as they were when the search for one began
  };

  void begin_search();
  void search();
  void end_search();
  [[nodiscard]] std::optional<std::uint64_t> root_named_by(TicketId id) const;

  Context& context_;
  std::vector<TicketId> held_;
  std::set<EndpointId> waiters_;
  std::map<std::uint64_t, Suspect> suspects_;  // by handle
  std::optional<LeaseId> cursor_;              // while searching
};

}  // namespace shmbroker::core
