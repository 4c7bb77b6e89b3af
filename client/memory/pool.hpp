// An endpoint's leases, by size class. It goes round the slots of a class, so that in a steady stream the
// next one is the oldest and is free. When none is, it posts a Want and takes whichever comes first: the
// daemon's grant, or a slot of its own. A stream therefore goes on while the daemon is stopped or restarting.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "client/memory/message_access.hpp"
#include "client/memory/shortage.hpp"
#include "proto/size_classes.hpp"
#include "proto/transitions.hpp"

namespace shmbroker::detail {

class Pool {
 public:
  explicit Pool(Endpoint& endpoint);

  [[nodiscard]] Endpoint& endpoint() const { return endpoint_; }

  /// `message` is empty.
  Status allocate(std::size_t size, Deadline& deadline, Message& message) {
    if (endpoint_.client().is_interrupted()) [[unlikely]]
      return Status::interrupted;
    Taken taken;
    if (!take_quickly(size, taken)) [[unlikely]]
      return allocate_slowly(size, deadline, message);
    fill(message, taken, size);
    return Status::ok;
  }
  Status allocate_aligned(std::size_t size, std::size_t alignment, Deadline& deadline, Message& message);

  /// Fills every element, or leaves every one empty.
  Status allocate_batch(std::size_t size, Deadline& deadline, std::span<Message> messages);

  /// Throws Errc::too_large if `count` messages of that size can never be held at once.
  void check_fits(std::size_t size, std::size_t count) const;

  /// Takes a bare ticket, which is pending and of no kind.
  Status take_blank(Deadline& deadline, proto::Handle& blank) {
    Taken taken;
    const bool quick = bare_.next.lease != nullptr && take_next(bare_, proto::Want::bare, taken);
    const Status status = quick ? Status::ok : take_slowly_from(bare_, proto::Want::bare, deadline, taken);
    blank = taken.handle;
    return status;
  }
  /// Takes that many or none, for next_blank(). The caller uses every one.
  Status take_blanks(std::size_t count, Deadline& deadline);
  proto::Handle next_blank() {
    const proto::Handle blank = blanks_.back();
    blanks_.pop_back();
    return blank;
  }

  /// For memory that this endpoint can free by itself. `shed` frees a little, or returns false.
  void on_shortage(std::function<bool()> shed) { shed_ = std::move(shed); }
  [[nodiscard]] std::string explain_shortage() const { return describe_shortage(endpoint_, shortage_want_); }

  struct Lease {
    std::uint32_t id = 0;
    proto::TicketId first_ticket = 0;
    std::uint32_t slots = 0;
    std::uint64_t address = 0;
    std::uint64_t slot_size = 0;
    std::byte* data = nullptr;
    std::uint64_t committed = 0;  // bytes from its start that have pages in this mapping
    proto::Ticket* tickets = nullptr;
    std::uint32_t stride = 1;  // of a round; it shares no factor with `slots`
  };
  [[nodiscard]] const std::vector<Lease>& bare_leases() const { return bare_.leases; }

 private:
  /// A place in the round. Each lease's part of it starts at slot 0.
  struct Cursor {
    Lease* lease = nullptr;
    std::uint32_t slot = 0;

    void step(std::vector<Lease>& leases) {
      const std::uint32_t sum = slot + lease->stride;
      slot = std::min(sum, sum - lease->slots);
      if (slot == 0 && ++lease == leases.data() + leases.size()) [[unlikely]]
        lease = leases.data();
    }
  };

  struct SizeClass {
    std::vector<Lease> leases;
    Cursor next;                   // the slot to try
    Cursor ahead;                  // the slot to prefetch
    std::uint64_t starved_at = 0;  // 1 + the unleased bytes when the daemon last had none for it, or 0
  };

  struct Taken {
    proto::Handle handle;
    std::byte* data = nullptr;
    bool is_taken = false;
  };

  void fill(Message& message, const Taken& taken, std::size_t size) const {
    MessageAccess::fill(message, endpoint_, taken.handle, taken.data, {size}, true);
  }

  bool take_quickly(std::size_t size, Taken& taken) {
    if (size > largest_ || size == proto::Want::bare ||
        endpoint_.client().control().header().fate.load(proto::relaxed) != 0) [[unlikely]]
      return false;
    SizeClass& slots = classes_[proto::size_class(size)];
    return slots.next.lease != nullptr && take_next(slots, size, taken);
  }

  /// Tries the next slot, and moves on.
  bool take_next(SizeClass& slots, std::size_t size, Taken& taken) {
    Client& client = endpoint_.client();
    const bool bare = size == proto::Want::bare;
    Lease& lease = *slots.next.lease;
    const std::uint32_t slot = slots.next.slot;
    slots.next.step(slots.leases);
    slots.ahead.step(slots.leases);
    if (!bare && lease.slot_size < size) [[unlikely]]
      return false;
    // All reads come before the swap, which they could not overlap.
    prefetch(slots.ahead);
    proto::Ticket& ticket = lease.tickets[slot];
    const std::uint64_t start = slot * lease.slot_size;
    const std::uint64_t address = lease.address + start;
    const bool lacks_pages = !bare && start + size > lease.committed;
    const std::uint32_t now = client.clock();
    Taken next{{lease.first_ticket + slot}, lease.data + start, true};
    if (!take(ticket, lease.id, {client.id(), now, address, size}, next.handle)) [[unlikely]]
      return false;
    if (lacks_pages) [[unlikely]]
      commit(lease, start + size, next.handle);
    taken = next;
    return true;
  }

  struct Claim {
    proto::ClientId client;
    std::uint32_t clock;
    std::uint64_t address;
    std::uint64_t size;  // or Want::bare
  };
  /// Gives `handle` its generation, if the ticket is free.
  static bool take(proto::Ticket& ticket, std::uint32_t lease, const Claim& claim, proto::Handle& handle) {
    const bool bare = claim.size == proto::Want::bare;
    const auto generation = bare ? proto::Transition::take_blank(ticket, lease, claim.client)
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
    }
    return true;
  }

  /// A receiver wrote the coming tickets last, and read the coming payloads.
  static void prefetch(Cursor ahead) {
    prefetch_for_write(ahead.lease->tickets + ahead.slot);
    prefetch_for_write(ahead.lease->data + ahead.slot * ahead.lease->slot_size);
  }

  std::size_t take_run(std::size_t size, std::span<Message> messages);
  Status allocate_all(std::size_t size, Deadline& deadline, std::span<Message> messages);
  [[gnu::noinline]] Status allocate_slowly(std::size_t size, Deadline& deadline, Message& message);
  Status take_slowly_from(SizeClass& slots, std::size_t size, Deadline& deadline, Taken& taken);
  Status ask(SizeClass& slots, std::size_t size, Deadline& deadline, Taken& taken);
  bool search(SizeClass& slots, std::size_t size, Taken& taken);
  void add(SizeClass& slots, Lease lease) const;
  /// After the leases have changed: the round goes on with that one.
  static void restart(SizeClass& slots, std::ptrdiff_t lease);
  void drop_revoked(SizeClass& slots) const;
  [[gnu::noinline]] void commit(Lease& lease, std::uint64_t end, proto::Handle held) const;
  void post(std::uint64_t size, proto::Urgency urgency);
  void stop_waiting(bool still_useful) noexcept;
  /// Adopts a grant. Returns whether the daemon refused the Want that stands now.
  bool read_answer();
  [[nodiscard]] bool is_answered() const { return !want_.is_for(answers_); }
  [[nodiscard]] bool is_explained() const;

  Endpoint& endpoint_;
  std::uint64_t largest_;
  std::array<SizeClass, proto::size_class_count> classes_{};
  SizeClass bare_;
  std::vector<proto::Handle> blanks_;
  std::function<bool()> shed_;
  proto::Want want_;
  std::uint32_t answers_ = 0;
  std::uint64_t shortage_want_ = 0;  // the Want of the last allocation that had to ask
};

}  // namespace shmbroker::detail
