// Finds what dead clients held, by a scan of the tickets, in steps that are short enough to share the loop.
//
// A dead client's tickets no longer change, so the scan races with nobody. It frees what the client had
// allocated, and lists what it had received. Those losses are counted and committed before any is freed or
// redelivered, so a restart that repeats the scan counts nothing twice.
#pragma once

#include <map>
#include <vector>

#include "core/channels.hpp"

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
        owes_scan_(!context.store.leases.empty()) {}

  [[nodiscard]] bool has_work() const { return owes_scan_ || cursor_ || !context_.dead.empty(); }

  /// Works on Context::dead. Returns the clients that now hold nothing, for the caller to remove.
  std::map<ClientId, Estate> step();

 private:
  struct Taken {
    std::vector<TicketId> lost;
    std::vector<TicketId> again;
  };

  void scan();
  void examine(TicketId id);
  void examine_sent(TicketId id, proto::TicketState state);
  void settle(ClientId client, TicketId id, bool received);
  void note_taken(ClientId client, TicketId id);
  void count_losses();
  void dispose();
  void redeliver(ClientId client, ChannelId channel, const std::vector<TicketId>& tickets);
  void free_ticket(ClientId client, TicketId id);
  [[nodiscard]] Estate* estate_of(ClientId client);

  Context& context_;
  Channels& channels_;
  Sweeper& sweeper_;
  bool owes_scan_;                      // for what the daemon before this one was letting go of
  std::map<ClientId, Estate> estates_;  // of the clients in this pass
  std::optional<LeaseId> cursor_;       // while scanning
  std::size_t examined_ = 0;            // in this step
  std::map<std::pair<ClientId, ChannelId>, Taken> taken_;
};

}  // namespace shmbroker::core
