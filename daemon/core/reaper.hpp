// Finds what dead clients held, by a scan of the tickets, in steps that are short enough to share the loop.
//
// A dead client's tickets no longer change, so the scan races with nobody. It frees what the client had
// allocated, and lists what it had received. Those losses are counted and committed before any is freed or
// redelivered, and before any piece of a debt is freed. So a restart that repeats the scan counts the same,
// and counts nothing twice.
#pragma once

#include <map>
#include <vector>

#include "core/channels.hpp"
#include "core/debts.hpp"

namespace shmbroker::core {

/// What became of a dead client's messages.
struct Estate {
  std::uint64_t reclaimed = 0;  // allocated and never sent
  std::uint64_t bytes = 0;      // that came back: reclaimed or lost
  std::uint64_t sent = 0;       // by it, and still queued
  std::uint64_t requeued = 0;   // queued for it
  std::uint64_t redelivered = 0;
  std::uint64_t lost = 0;
};

class Reaper {
 public:
  Reaper(Context& context, Channels& channels, Sweeper& sweeper)
      : context_(context),
        channels_(channels),
        sweeper_(sweeper),
        debts_(context.control),
        owes_scan_(!context.store.leases.empty()) {}

  [[nodiscard]] bool has_work() const { return owes_scan_ || cursor_ || !context_.dead.empty(); }

  /// Works on Context::dead. Returns the clients that now hold nothing, for the caller to remove.
  std::map<ClientId, Estate> step();

 private:
  struct Taken {
    std::vector<TicketId> lost;
    std::vector<TicketId> again;  // once they are counted, the last to be sent comes first
    std::uint64_t bundled = 0;    // lost as well, with no ticket of their own to free
  };

  void scan();
  void examine(TicketId id);
  void examine_claimed(TicketId id, proto::TicketState state);
  void examine_sent(TicketId id, proto::TicketState state);
  void settle(ClientId client, TicketId id, bool received);
  bool is_abandoned_reference(TicketId id);
  void note_received(ClientId client, TicketId id);
  void call_in_debts();
  void count_losses();
  void dispose();
  void redeliver(ClientId client, ChannelId channel, const std::vector<TicketId>& tickets);
  void free_ticket(ClientId client, TicketId id);
  [[nodiscard]] Estate* estate_of(ClientId client);

  Context& context_;
  Channels& channels_;
  Sweeper& sweeper_;
  Debts debts_;
  bool owes_scan_;                      // for what the daemon before this one was letting go of
  std::map<ClientId, Estate> estates_;  // of the clients in this pass
  std::optional<LeaseId> cursor_;       // while scanning
  std::size_t examined_ = 0;            // in this step
  std::map<std::pair<ClientId, ChannelId>, Taken> taken_;
  std::vector<TicketId> spent_;  // debts and pieces that are left to free
};

}  // namespace shmbroker::core
