#include "client/memory/round.hpp"

#include <numeric>

namespace shmbroker::detail {
namespace {

/// In messages: enough for a miss to another die. A small round looks less far, since those slots are in use.
constexpr std::uint64_t prefetch_distance = 16;
/// A round this small has its receiver close behind, whose hardware prefetch would take the lines of a
/// neighbouring slot from the sender. So it visits slots far apart. In a deep stream that prefetch helps
/// both.
constexpr std::uint64_t most_scattered = 256;
/// That prefetch also takes lines at random from the pages in use. So behind a shallow queue, a round that
/// gives out a message every few microseconds grows to so many slots, or to half of `least_active`.
constexpr std::uint64_t sparse_slots = 4096;
constexpr std::chrono::microseconds spreading_pace{2};
constexpr std::uint64_t commit_step = std::uint64_t{256} << 10U;

/// For each message that it gives out, a round may pass so many that are in use. It grows until that is
/// enough, so held messages neither slow it down nor make it grow without end.
constexpr std::uint64_t credit_per_slot = 8;
constexpr std::uint64_t credit_per_block = 64;
constexpr std::uint64_t least_credit = 4096;
/// A round that gives out so many messages a second keeps so many bytes, for the sake of the caches.
constexpr std::uint64_t busy = 100'000;
constexpr std::uint64_t least_active = std::uint64_t{1} << 20U;

bool is_free(const proto::Ticket& ticket) { return proto::state_of(ticket).phase == proto::Phase::free; }
bool is_revoked(const Lease& lease) { return lease.tickets->lease.load(proto::relaxed) != lease.id; }

}  // namespace

void Round::add(Client& client, Lease lease) {
  if (lease.slots == 0 || std::uint64_t{lease.first_ticket} + lease.slots > proto::max_tickets)
    client.throw_corrupt();
  lease.tickets = &client.control().ticket(lease.first_ticket);
  if (lease.is_apart()) begin_blocks();
  if (has_blocks_) {
    lease.lengths.resize(lease.slots);
    lease.lengths.front() = lease.slots;
  }
  const std::ptrdiff_t place = active_ == 0 ? 0 : next_.lease - leases_.data();
  leases_.push_back(std::move(lease));
  next_.lease = leases_.data() + place;
  activate(leases_.size() - 1);
  starved_at = 0;
}

[[gnu::flatten]] bool Round::take_block(Client& client, std::size_t size, Taken& taken) {
  const std::uint32_t now = client.clock();
  return has_blocks_ && next_.lease != nullptr && now == clock_ && try_block(client, now, size, taken);
}

bool Round::try_next(Client& client, std::size_t size, Taken& taken) {
  if (has_blocks_) return try_block(client, clock_, size, taken);
  return try_slot(client, clock_, size, [&](proto::Handle handle, std::byte* data) {
    taken = {handle, data, true};
  });
}

void Round::note_size(std::size_t size) {
  if (has_blocks_ || is_even(size)) return;
  if (size <= proto::largest_classed || size == proto::Want::bare) {
    even_range_ = UINT64_MAX;  // the group is one class
    return;
  }
  if (even_range_ != 0) return begin_blocks();
  even_range_ = std::bit_floor(size - 1) / 8;
  even_least_ = proto::round_up(size, even_range_) - even_range_ + 1;
}

void Round::begin_blocks() {
  if (has_blocks_) return;
  for (Lease& lease : leases_) lease.lengths.assign(lease.slots, 1);
  even_range_ = 0;
  has_blocks_ = true;
}

bool Round::try_block(Client& client, std::uint32_t now, std::size_t size, Taken& taken) {
  Lease& lease = *next_.lease;
  const std::uint32_t slot = next_.slot;
  if (const std::size_t room = std::max<std::size_t>(size, 1); lease.aimed_at != room) aim(lease, room);
  const std::uint32_t span = lease.span;
  if (span > lease.slots - slot) [[unlikely]] {
    next_ = {after(&lease), 0};
    return false;
  }
  const bool is_even = lease.lengths[slot] == span;
  if (!is_even && !recut(lease, slot)) return false;
  move_to(slot + span, span);

  Cursor ahead = is_even ? Cursor{&lease, slot + lease.reach} : next_;
  for (std::uint64_t hops = 0; ahead.slot >= ahead.lease->slots && hops < prefetch_distance; ++hops)
    ahead = {after(ahead.lease), ahead.slot - ahead.lease->slots};
  if (ahead.slot < ahead.lease->slots) prefetch(*ahead.lease, ahead.slot);

  proto::Ticket& ticket = lease.tickets[slot];
  const std::uint64_t start = slot * lease.slot_size;
  const std::uint8_t traits = lease.is_apart() ? proto::regional : 0;
  const auto generation = proto::Transition::take_blank(ticket, lease.id, client.id());
  if (!generation) [[unlikely]]
    return false;
  proto::crash_point("allocate.taken");
  ticket.origin.store(0, proto::relaxed);
  ticket.since.store(now, proto::relaxed);
  ticket.address.store(lease.address + start, proto::relaxed);
  ticket.extras.store(proto::Extras{size, 0, traits}.pack(), proto::relaxed);
  proto::Transition::complete(ticket, *generation, client.id());
  ++given_;
  const proto::Handle handle{lease.first_ticket + slot, *generation};
  if (start + size > lease.committed) [[unlikely]]
    commit(client, lease, start + size, handle);
  taken = {handle, lease.data + start, true, traits};
  return true;
}

/// A lease whose slots are so large that a fifth of the block would be wasted is left alone.
void Round::aim(Lease& lease, std::size_t size) const {
  const std::uint64_t span = (size - 1) / lease.slot_size + 1;
  const bool suits = span <= lease.slots && span * lease.slot_size <= size + size / 4 + proto::page_size;
  lease.aimed_at = size;
  lease.span = suits ? static_cast<std::uint32_t>(span) : UINT32_MAX;
  const std::uint64_t most = prefetch_distance * span;
  lease.reach =
      static_cast<std::uint32_t>(active_slots_ >= 4 * most ? most : (active_slots_ / span + 3) / 4 * span);
}

/// Makes a block of the lease's span at that slot, out of free ones. If one is in use, it moves past that.
[[gnu::noinline]] bool Round::recut(Lease& lease, std::uint32_t slot) {
  const std::uint32_t wanted = slot + lease.span;
  std::uint32_t end = slot;
  while (end < wanted && is_free(lease.tickets[end])) end += lease.lengths[end];
  if (end < wanted) {
    move_to(end + lease.lengths[end], lease.span);
    if (end != slot) lease.lengths[slot] = end - slot;
    return false;
  }
  if (end > wanted) lease.lengths[wanted] = end - wanted;
  lease.lengths[slot] = lease.span;
  return true;
}

/// Or on to the next lease, if fewer than `room` slots are left from there.
void Round::move_to(std::uint32_t slot, std::uint32_t room) {
  next_ = room <= next_.lease->slots - slot ? Cursor{next_.lease, slot} : Cursor{after(next_.lease), 0};
}

/// The caller holds a ticket, so the daemon cannot free that message's pages meanwhile.
void Round::commit(Client& client, Lease& lease, std::uint64_t end, proto::Handle held) {
  const std::uint64_t whole = lease.slots * lease.slot_size;
  end = lease.is_annex ? whole : std::min(proto::round_up(end, commit_step), whole);
  try {
    if (lease.is_annex) {
      about(client.subject(),
            [&] { client.prepare_region(proto::Address::Memory::get32(lease.address), nullptr); });
      lease.data = client.locate(lease.address, whole);
    } else {
      client.commit(lease.address + lease.committed, end - lease.committed);
    }
  } catch (const Error&) {
    client.release(held);
    throw;
  } catch (const std::system_error& error) {
    client.release(held);
    fail(Errc::out_of_memory, client.subject(), "the kernel has no pages for ",
         proto::format_size(end - lease.committed), " (", error.code().message(),
         "); free memory on the node, or raise this process's cgroup limit");
  }
  lease.committed = end;
}

Round::Search Round::search(Client& client, std::size_t size, bool thorough, Taken& taken) {
  note_size(size);
  given_in_second_ += given_;
  if (std::exchange(clock_, client.clock()) != clock_) {
    if (!std::exchange(has_grown_, false)) park();
    given_in_second_ = 0;
  }
  const std::uint64_t earned = std::exchange(given_, 0) * (has_blocks_ ? credit_per_block : credit_per_slot);
  credit_ = std::min(credit_ + earned, least_credit + active_slots_);
  Search result = search_active(client, size, thorough, taken);
  while (result != Search::found && active_ < leases_.size()) {
    if (is_revoked(leases_[active_])) {
      drop(active_);
      continue;
    }
    activate(active_);
    const Lease* const lease = next_.lease;
    do {
      if (try_next(client, size, taken)) return Search::found;
    } while (next_.lease == lease && next_.slot != 0);
  }
  return result;
}

Round::Search Round::search_active(Client& client, std::size_t size, bool thorough, Taken& taken) {
  // From the middle of a lease, a lap ends in the same lease again.
  for (std::size_t left = active_ + 1; left != 0 && active_ != 0; left -= next_.slot == 0 ? 1 : 0) {
    if (is_revoked(*next_.lease)) {
      drop(static_cast<std::size_t>(next_.lease - leases_.data()));
      continue;
    }
    if (try_next(client, size, taken)) return Search::found;
    if (credit_ == 0 && !thorough) return Search::too_long;
    credit_ -= credit_ == 0 ? 0 : 1;
  }
  return Search::nothing;
}

/// The new slots go in just behind the newest message, so that the round stays in order of age.
void Round::activate(std::size_t index) {
  const std::ptrdiff_t place = active_ == 0 ? 0 : next_.lease - leases_.data() + (next_.slot != 0 ? 1 : 0);
  const auto lease = leases_.begin() + static_cast<std::ptrdiff_t>(index);
  active_slots_ += lease->slots;
  std::rotate(leases_.begin() + place, lease, lease + 1);
  ++active_;
  has_grown_ = true;
  credit_ = std::max(credit_, least_credit);
  restart(static_cast<std::size_t>(place));
}

void Round::drop(std::size_t index) {
  const bool is_active = index < active_;
  if (is_active) active_slots_ -= leases_[index].slots;
  leases_.erase(leases_.begin() + static_cast<std::ptrdiff_t>(index));
  if (is_active) restart(index == --active_ ? 0 : index);
}

std::uint64_t Round::active_bytes() const {
  std::uint64_t size = 0;
  for (const Lease& lease : std::span(leases_).first(active_))
    size += lease.slots * (lease.slot_size + sizeof(proto::Ticket));
  return size;
}

bool Round::wants_spreading() {
  if (due_ == UINT64_MAX || starved_at != 0) return false;
  const Clock::time_point now = Clock::now();
  return now - std::exchange(last_lap_, now) < due_ * spreading_pace;
}

/// If a third of the leases look idle, it starts afresh from the shortest, and takes up as many others as it
/// needs.
void Round::park() {
  const std::span<Lease> active(leases_.data(), active_);
  const auto idle = std::ranges::count_if(
      active, [](const Lease& lease) { return is_revoked(lease) || is_free(*lease.tickets); });
  if (leases_.size() <= 1 || 3 * idle < std::ssize(active) ||
      (given_in_second_ >= busy && active_bytes() <= 2 * least_active))
    return;
  // Always in the same order, so that the last stay unused.
  std::erase_if(leases_, is_revoked);
  std::ranges::sort(leases_, {},
                    [](const Lease& lease) { return std::pair(lease.slots * lease.slot_size, lease.id); });
  active_ = active_slots_ = 0;
  for (std::uint64_t bytes = 0;
       active_ < leases_.size() && bytes < (given_in_second_ >= busy ? least_active : 1); ++active_) {
    bytes += leases_[active_].slots * (leases_[active_].slot_size + sizeof(proto::Ticket));
    active_slots_ += leases_[active_].slots;
  }
  restart(0);
}

void Round::restart(std::size_t index) {
  end_ = leases_.data() + active_;
  next_ = ahead_ = {active_ == 0 ? nullptr : &leases_[index]};
  const bool may_spread =
      is_sparse_ && !has_blocks_ && active_slots_ < sparse_slots && active_bytes() < least_active / 2;
  due_ = may_spread || active_ == 0 ? active_slots_ : UINT64_MAX;
  if (active_ == 0) return;
  const std::uint64_t scattered = is_sparse_ ? 2 * sparse_slots : most_scattered;
  // In a long round only the one that has come in can have the stride or the reach of a short one.
  for (Lease& one :
       active_ <= 2 * most_scattered ? std::span(leases_.data(), end_) : std::span(next_.lease, 1)) {
    one.aimed_at = 0;
    one.stride = active_slots_ > scattered ? 1 : one.slots * 5 / 13;  // near the golden section
    while (std::gcd(one.stride, one.slots) != 1) ++one.stride;
  }
  for (std::uint64_t i = 0; i < std::min((active_slots_ + 3) / 4, prefetch_distance); ++i) step(ahead_);
}

}  // namespace shmbroker::detail
