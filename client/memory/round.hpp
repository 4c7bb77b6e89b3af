// An endpoint's leases for one group of sizes. It goes round their slots, so that in a steady stream the next
// one is the oldest, and is free.
//
// A message takes one slot while the round has seen one size class. From then on it takes a block of
// neighbouring slots, and only the ticket of the first. The round cuts and merges free blocks as it comes to
// them, so any mix of sizes shares the same bytes.
//
// Leases that the round can do without are parked. Nothing is allocated from them until the others are full,
// and so the daemon finds them unused and takes them back.
#pragma once

#include <vector>

#include "client/member/endpoint.hpp"
#include "proto/size_classes.hpp"
#include "proto/transitions.hpp"

namespace shmbroker::detail {

struct Lease {
  std::uint32_t id = 0;
  proto::TicketId first_ticket = 0;
  std::uint32_t slots = 0;
  std::uint64_t address = 0;
  std::uint64_t slot_size = 0;
  std::byte* data = nullptr;    // of an annex, null until it is committed
  std::uint64_t committed = 0;  // bytes from its start that have pages in this mapping
  proto::Ticket* tickets = nullptr;
  std::uint32_t stride = 1;  // of a round of single slots; it shares no factor with `slots`

  // For blocks.
  std::uint32_t span = 0;  // how many slots a message of `aimed_at` bytes takes
  std::uint64_t aimed_at = 0;
  std::uint32_t reach = 0;               // how many slots ahead to prefetch
  std::vector<std::uint32_t> lengths{};  // of the block that starts at a slot

  bool is_annex = false;
  /// Whether a receiver may have yet to map it.
  [[nodiscard]] bool is_apart() const { return proto::Address::Memory::get(address) >= proto::max_segments; }
};

struct Taken {
  proto::Handle handle;
  std::byte* data = nullptr;
  bool is_taken = false;
  std::uint8_t traits = 0;
};

class Round {
 public:
  enum class Search : std::uint8_t { found, too_long, nothing };

  [[nodiscard]] const std::vector<Lease>& leases() const { return leases_; }
  void add(Client& client, Lease lease);
  /// Whether that size takes one slot.
  [[nodiscard]] bool is_even(std::size_t size) const { return size - even_least_ < even_range_; }

  /// Tries the next slot, and calls `fill(Handle, std::byte*)` for it. `size` is even, or Want::bare.
  template <class Fill>
  bool take_slot(Client& client, std::size_t size, Fill fill) {
    const std::uint32_t now = client.clock();
    if (given_ >= due_ || now != clock_) [[unlikely]]
      return false;
    return try_slot(client, now, size, fill);
  }
  /// For the sender of a shallow queue, whose receiver is always close behind.
  void keep_sparse() { is_sparse_ = true; }
  /// After a search: whether it goes round so fast that more slots would make it faster.
  bool wants_spreading();
  /// Tries the next block.
  bool take_block(Client& client, std::size_t size, Taken& taken);
  /// Tries until there is nothing left to try. Unless it is `thorough`, it gives up once it has passed many
  /// more slots than it has given out.
  Search search(Client& client, std::size_t size, bool thorough, Taken& taken);

  /// Takes up to `count` neighbouring slots, after one of the same size, and calls `fill(Handle, std::byte*)`
  /// for each. It leaves the last slot of a lease to take_slot.
  template <class Fill>
  std::uint32_t take_run(const Client& client, std::size_t size, std::size_t count, Fill fill) {
    const Lease& lease = *next_.lease;
    if (has_blocks_ || lease.stride != 1 || lease.slot_size < size ||
        lease.committed < lease.slots * lease.slot_size)
      return 0;
    const std::uint32_t first = next_.slot;
    const auto end = static_cast<std::uint32_t>(std::min<std::size_t>(lease.slots - 1, first + count));
    const auto [id, first_ticket, slot_size, tickets] =
        std::tuple(lease.id, lease.first_ticket, lease.slot_size, lease.tickets);
    Claim claim{client.id(), client.clock(), lease.address + first * slot_size, size};
    std::byte* data = lease.data + first * slot_size;
    Cursor ahead = ahead_;
    std::uint32_t slot = first;
    for (; slot < end; ++slot, claim.address += slot_size, data += slot_size) {
      proto::Handle handle{first_ticket + slot};
      prefetch(*ahead.lease, ahead.slot);
      if (!take(tickets[slot], id, claim, handle)) break;
      fill(handle, data);
      step(ahead);
    }
    next_.slot = slot;
    ahead_ = ahead;
    given_ += slot - first;
    return slot - first;
  }

  std::uint64_t starved_at = 0;  // 1 + the unleased bytes when the daemon last had none for it, or 0

 private:
  /// A place in the round. Each lease's part of it starts at slot 0.
  struct Cursor {
    Lease* lease = nullptr;
    std::uint32_t slot = 0;
  };
  struct Claim {
    proto::ClientId client;
    std::uint32_t clock;
    std::uint64_t address;
    std::uint64_t size;  // or Want::bare
  };

  [[nodiscard]] Lease* after(Lease* lease) { return lease + 1 == end_ ? leases_.data() : lease + 1; }
  void step(Cursor& cursor) {
    const std::uint32_t sum = cursor.slot + cursor.lease->stride;
    cursor.slot = std::min(sum, sum - cursor.lease->slots);
    if (cursor.slot == 0) [[unlikely]]
      cursor.lease = after(cursor.lease);
  }

  template <class Fill>
  bool try_slot(Client& client, std::uint32_t now, std::size_t size, Fill fill) {
    const bool bare = size == proto::Want::bare;
    Lease& lease = *next_.lease;
    const std::uint32_t slot = next_.slot;
    step(next_);
    step(ahead_);
    if (!bare && lease.slot_size < size) [[unlikely]]
      return false;
    // All reads come before the swap, which they could not overlap.
    prefetch(*ahead_.lease, ahead_.slot);
    const std::uint64_t start = slot * lease.slot_size;
    const bool lacks_pages = !bare && start + size > lease.committed;
    proto::Handle handle{lease.first_ticket + slot};
    std::byte* const data = lease.data + start;
    if (!take(lease.tickets[slot], lease.id, {client.id(), now, lease.address + start, size}, handle))
        [[unlikely]]
      return false;
    ++given_;
    if (lacks_pages) [[unlikely]]
      commit(client, lease, start + size, handle);
    fill(handle, data);
    return true;
  }

  /// Gives `handle` its generation, if the ticket is free.
  static bool take(proto::Ticket& ticket, std::uint32_t lease, const Claim& claim, proto::Handle& handle) {
    const bool bare = claim.size == proto::Want::bare;
    // The daemon takes back what lies behind a large message, so it must not see the size of the one before.
    static_assert(proto::Want::bare > proto::largest_classed, "a bare ticket is pending too");
    const bool is_pending = claim.size > proto::largest_classed;
    const auto generation = is_pending ? proto::Transition::take_blank(ticket, lease, claim.client)
                                       : proto::Transition::allocate(ticket, lease, claim.client);
    if (!generation) [[unlikely]]
      return false;
    proto::crash_point("allocate.taken");
    handle.generation = *generation;
    ticket.origin.store(0, proto::relaxed);
    ticket.since.store(claim.clock, proto::relaxed);
    if (bare) {
      proto::set_kind(ticket, proto::Kind::blank);
    } else {
      ticket.address.store(claim.address, proto::relaxed);
      ticket.extras.store(claim.size, proto::relaxed);
      if (is_pending) proto::Transition::complete(ticket, *generation, claim.client);
    }
    return true;
  }

  /// A receiver wrote the coming tickets last, and read the coming payloads.
  static void prefetch(const Lease& lease, std::uint32_t slot) {
    prefetch_for_write(lease.tickets + slot);
    prefetch_for_write(
        std::bit_cast<const void*>(std::bit_cast<std::uintptr_t>(lease.data) + slot * lease.slot_size));
  }

  bool try_next(Client& client, std::size_t size, Taken& taken);
  void note_size(std::size_t size);
  void begin_blocks();
  bool try_block(Client& client, std::uint32_t now, std::size_t size, Taken& taken);
  void aim(Lease& lease, std::size_t size) const;
  bool recut(Lease& lease, std::uint32_t slot);
  void move_to(std::uint32_t slot, std::uint32_t room);
  [[gnu::noinline]] static void commit(Client& client, Lease& lease, std::uint64_t end, proto::Handle held);

  Search search_active(Client& client, std::size_t size, bool thorough, Taken& taken);
  void activate(std::size_t index);
  void drop(std::size_t index);
  void park();
  [[nodiscard]] std::uint64_t active_bytes() const;
  /// After the leases have changed: the round goes on with that one.
  void restart(std::size_t index);

  Cursor next_;              // the slot to try
  Cursor ahead_;             // the single slot to prefetch
  Lease* end_ = nullptr;     // of those that are not parked
  std::uint32_t clock_ = 0;  // at the last search
  std::uint64_t given_ = 0;  // since then
  std::uint64_t due_ = 0;    // the next search is due at that many
  std::uint64_t even_least_ = 0;
  std::uint64_t even_range_ = 0;
  bool has_blocks_ = false;
  std::vector<Lease> leases_;
  std::size_t active_ = 0;  // how many are not parked; they come first
  std::uint64_t active_slots_ = 0;
  std::uint64_t credit_ = 0;  // how many slots in use a search may pass
  std::uint64_t given_in_second_ = 0;
  bool has_grown_ = false;  // in this second
  bool is_sparse_ = false;
  Clock::time_point last_lap_{};
};

}  // namespace shmbroker::detail
