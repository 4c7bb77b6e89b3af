// The ledger is a list of records in memory that the torturer and its workers share, outside the session. It
// outlives every worker, and the audit reads it when the round is over.
//
// A worker records its intent before each call of the SDK, and the outcome after it. So the order of the
// records agrees with cause and effect across processes, and a death leaves at most one call in doubt.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "cast.hpp"
#include "plants.hpp"

namespace torture {

/// A place in the ledger, which serves as the time.
using Moment = std::uint32_t;

enum class Event : std::uint8_t {
  // The life of a worker
  opening,  // its receiver; `value` is 1 if that is lossy
  opened,   // `value` is 1 if it balances
  leaving,  // it owes nothing, and is about to close its endpoints

  // Messages
  sending,    // the next call sends `name`, after those that were announced before it
  sent,       // that call has returned
  receiving,  // the next call may take up to `value` messages
  received,   // `value` is Message::redeliveries()
  returned,   // all that the call took has been recorded
  missed,     // `value` is Receiver::missed()
  parting,    // the next call sends on, releases or acknowledges the last that is owed of a received message
  parted,

  // Requests
  asking,
  asked,  // `value` is the Status
  replying,
  replied,  // `value` is what Receiver::reply returned

  // Blocks of regions; `value` is the offset
  making_block,
  made_block,
  polling,
  block_reported,
  polled,
  block_outstanding,  // when a region is taken up
  region_taken_up,    // all that is outstanding has been recorded

  // By the torturer
  born,     // `value` is the Role, and `name` is 1 for the first worker of that role's pair
  ticket,   // the stopped worker's tickets show that it has `name` from `channel`
  killed,   // all its tickets have been recorded
  gone,     // the daemon has finished cleaning up after it
  counted,  // since the last `tallied`, the daemon has counted `name` lost and `value` redelivered messages
  tallied,  // and `name` lost ones in the whole session; no death awaits its cleanup
  drained,  // no producer lives, and no message is held or queued
};

struct Record {
  Event event{};
  Channel channel{};
  WorkerId worker = 0;
  Name name = 0;
  std::uint32_t value = 0;
};

class Ledger {
 public:
  struct Unmap {
    void operator()(Ledger* ledger) const;
  };
  /// An empty ledger, which forked children share.
  static std::unique_ptr<Ledger, Unmap> create();

  void write(const Record& record);
  [[nodiscard]] Moment size() const { return size_; }
  /// Null if the writer was killed before it had finished that record.
  [[nodiscard]] const Record* at(Moment moment) const;
  /// Producers stop at this point, and the round ends. The rest of the room is for what is under way.
  [[nodiscard]] bool is_nearly_full() const { return size_ > most_records / 2; }

  /// The name of the message whose buffer has that ticket. The torturer can read
  /// tickets but no payload, so this is how it learns which message a ticket stands for.
  std::atomic<Name>& name_at(std::uint32_t ticket) { return names_.at(ticket); }

  std::atomic<Name> next_name;          // producers
  std::atomic<std::uint64_t> receipts;  // consumers: the sign of progress
  std::atomic<std::uint32_t> ready;     // workers: how many have opened their endpoints
  std::atomic<WorkerId> last_producer;  // producers: whose broadcast a new monitor subscribes to
  std::atomic<bool> is_winding_down;    // torturer
  std::atomic<Plant> plant;             // the torturer sets it, and the worker that takes it on clears it
  std::atomic<bool> is_planted;         // that worker, when it has done so
  std::atomic<WorkerId> doomed;         // workers: one that asks to be killed next

 private:
  static constexpr Moment most_records = 1U << 21U;
  static constexpr std::uint32_t most_tickets = 1U << 18U;

  struct Line {
    Record record;
    std::atomic<bool> is_complete;
  };

  std::atomic<Moment> size_;
  std::array<std::atomic<Name>, most_tickets> names_;
  std::array<Line, most_records> lines_;
};

}  // namespace torture
