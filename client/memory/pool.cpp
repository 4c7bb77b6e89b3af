#include "client/memory/pool.hpp"

#include <numeric>

#include "client/memory/local.hpp"

namespace shmbroker::detail {
namespace {

using namespace std::chrono_literals;
using proto::format_size;
using proto::relaxed;
using proto::Urgency;

/// However short a time-out is, the daemon gets this long to say whether there is memory.
constexpr auto daemon_grace = 500ms;
/// Where memory is the limit of a stream, its own slots come back; the daemon hears only of a longer wait.
constexpr auto own_slot_grace = 2ms;
/// A search past this many slots in use asks for more, so that long-held messages do not slow the others.
constexpr std::uint64_t long_search = 1024;
/// In slots: enough for a miss to another die. A small pool looks less far, since those slots are in use.
constexpr std::uint64_t prefetch_distance = 16;
/// A pool this small has its receiver close behind, whose hardware prefetch would take the lines of a
/// neighbouring slot from the sender. So its round visits slots far apart. In a deep stream that prefetch
/// helps both.
constexpr std::uint64_t most_scattered = 256;
constexpr std::uint64_t commit_step = std::uint64_t{256} << 10U;

/// How long a part of a batch is held with no progress, and how long others then have to take it.
constexpr auto batch_patience = 20ms;
constexpr auto batch_pause = 5ms;

/// What a slot takes of the session when memory is short, and leases are as small as can be.
std::uint64_t footprint(std::uint64_t size) {
  const std::uint64_t slot = proto::slot_size_for(size);
  return slot >= proto::page_size ? proto::round_up(slot, proto::page_size)
                                  : proto::page_size / (proto::page_size / slot);
}

}  // namespace

Pool::Pool(Endpoint& endpoint)
    : endpoint_(endpoint),
      largest_(std::min(endpoint.client().segment_size(), endpoint.client().cap().value_or(UINT64_MAX))) {
  for (const proto::LeaseFacts& lease : endpoint.opened().leases)
    add(bare_, {lease.id, lease.first_ticket, lease.slots});
}

void Pool::check_fits(std::size_t size, std::size_t count) const {
  const Client& client = endpoint_.client();
  client.require_writable("allocate");
  const std::uint64_t segment = proto::round_up(client.segment_size(), proto::page_size);
  if (size <= largest_ && endpoint_.opened().memory == client.segment() &&
      size > std::max(client.reserve(), segment - client.reserve())) {
    fail(Errc::too_large, client.subject(), "cannot allocate ", format_size(size),
         ": a message lies within this client's reserve of ", format_size(client.reserve()),
         " or in the rest of the session's ", format_size(client.size()), "; raise either");
  }
  // The last slot may be cut to its message, and the others are whole.
  if (size <= largest_ && (count <= 1 || count - 1 <= (largest_ - size) / footprint(size))) return;
  const bool capped = largest_ < client.segment_size();
  const char* whole =
      client.segment_size() < client.size() ? ": each segment of the session is " : ": the session is ";
  fail(Errc::too_large, client.subject(), "cannot allocate ",
       count > 1 ? proto::text(count, " messages of ") : "", proto::format_exact_size(size),
       count > 1 && size <= largest_ ? ", in slots of " + format_size(footprint(size)) : "",
       capped ? ": this client's cap is " : whole, proto::format_exact_size(largest_),
       capped ? "; raise the cap" : "; raise its size");
}

Status Pool::allocate_aligned(std::size_t size, std::size_t alignment, Deadline& deadline, Message& message) {
  const Client& client = endpoint_.client();
  check_alignment(client.subject(), alignment);
  if (alignment <= proto::slot_alignment || size > largest_) return allocate(size, deadline, message);
  // Leases start on a page, and small slots follow each other with no gap.
  const std::uint64_t rounded = proto::round_up(std::max<std::size_t>(size, 1), alignment);
  const bool natural =
      alignment <= proto::page_size && proto::slot_size_for(rounded) < proto::least_staggered_slot;
  const Status status =
      allocate(natural ? rounded : size + alignment - proto::slot_alignment, deadline, message);
  if (status != Status::ok) return status;
  const std::uint64_t skip = -reinterpret_cast<std::uintptr_t>(message.bytes().data()) % alignment;
  MessageAccess::fields(message).data += skip;
  client.control().ticket(MessageAccess::handle(message).ticket).address.fetch_add(skip, relaxed);
  message.shrink(size);
  return status;
}

Status Pool::take_blanks(std::size_t count, Deadline& deadline) {
  const auto give_back = [&] {
    while (!blanks_.empty()) endpoint_.client().release(next_blank());
  };
  Status status = Status::ok;
  try {
    blanks_.reserve(count);
    for (proto::Handle blank; blanks_.size() < count && (status = take_blank(deadline, blank)) == Status::ok;)
      blanks_.push_back(blank);
  } catch (...) {
    give_back();
    throw;
  }
  if (status != Status::ok) give_back();
  return status;
}

Status Pool::allocate_batch(std::size_t size, Deadline& deadline, std::span<Message> messages) {
  release_all(messages);
  check_fits(size, messages.size());
  for (;;) {
    Status status = Status::ok;
    try {
      status = allocate_all(size, deadline, messages);
    } catch (...) {
      release_all(messages);
      throw;
    }
    if (status == Status::ok) return status;
    release_all(messages);
    if (status != Status::timeout || deadline.is_immediate() || Clock::now() >= deadline.time())
      return status;
    // Two endpoints may each hold a part of what both need. This one stands back, and the other goes first.
    Deadline pause(std::min(deadline.time(), Clock::now() + batch_pause));
    static_cast<void>(endpoint_.wait(proto::Activity::memory, pause, 64, [](Look) { return false; }));
  }
}

/// Fills the front of `messages` from neighbouring slots, with all that they have in common worked out once.
/// It follows an allocation of the same size, and leaves the last slot of a lease to the next.
std::size_t Pool::take_run(std::size_t size, std::span<Message> messages) {
  SizeClass& slots = classes_[proto::size_class(size)];
  const Lease lease = *slots.next.lease;
  if (lease.stride != 1 || lease.slot_size < size || lease.committed < lease.slots * lease.slot_size)
    return 0;
  const std::uint32_t first = slots.next.slot;
  const auto end =
      static_cast<std::uint32_t>(std::min<std::size_t>(lease.slots - 1, first + messages.size()));
  Client& client = endpoint_.client();
  Claim claim{client.id(), client.clock(), lease.address + first * lease.slot_size, size};
  std::byte* data = lease.data + first * lease.slot_size;
  const MessageAccess::Mould mould(client, {size}, true);
  Cursor ahead = slots.ahead;
  std::uint32_t slot = first;
  for (Message* message = messages.data(); slot < end;
       ++slot, claim.address += lease.slot_size, data += lease.slot_size) {
    proto::Handle handle{lease.first_ticket + slot};
    prefetch(ahead);
    if (!take(lease.tickets[slot], lease.id, claim, handle)) break;
    mould.fill(*message++, handle, data);
    ahead.step(slots.leases);
  }
  endpoint_.take_references(slot - first);
  slots.next.slot = slot;
  slots.ahead = ahead;
  return slot - first;
}

/// May time out ahead of the deadline, once it holds some.
[[gnu::flatten]] Status Pool::allocate_all(std::size_t size, Deadline& deadline,
                                           std::span<Message> messages) {
  Status status = messages.empty() ? Status::ok : allocate(size, deadline, messages.front());
  for (std::size_t i = 1; i < messages.size() && status == Status::ok; ++i) {
    i += take_run(size, messages.subspan(i));
    if (i == messages.size()) break;
    if (Taken taken; take_quickly(size, taken)) {
      fill(messages[i], taken, size);
      continue;
    }
    const auto patience =
        batch_patience * (1 + endpoint_.opened().endpoint_serial % 7);  // differs between rivals
    Deadline sooner(std::min(deadline.time(), Clock::now() + patience));
    status = allocate(size, sooner, messages[i]);
  }
  return status;
}

Status Pool::allocate_slowly(std::size_t size, Deadline& deadline, Message& message) {
  endpoint_.client().check_fate();
  check_fits(size, 1);
  Taken taken;
  const Status status = take_slowly_from(classes_[proto::size_class(size)], size, deadline, taken);
  if (status == Status::ok) fill(message, taken, size);
  return status;
}

Status Pool::take_slowly_from(SizeClass& slots, std::size_t size, Deadline& deadline, Taken& taken) {
  endpoint_.client().check_fate();
  read_answer();
  if (search(slots, size, taken)) return Status::ok;

  const proto::Header& header = endpoint_.client().control().header();
  const bool starved = !slots.leases.empty() && header.unleased_bytes.load(relaxed) < slots.starved_at;
  const auto search_or_shed = [&](Look) {
    do {
      if (search(slots, size, taken)) return true;
    } while (shed_ && shed_());
    return false;
  };
  if (starved && search_or_shed(Look::quick)) return Status::ok;
  if (starved && !deadline.is_immediate()) {
    Deadline grace(std::min(deadline.time(), Clock::now() + own_slot_grace));
    const Status status = endpoint_.wait(proto::Activity::memory, grace, 8, search_or_shed);
    if (status != Status::timeout) return status;
  }
  try {
    const Status status = ask(slots, size, deadline, taken);
    slots.starved_at = is_explained() && !is_answered() ? header.unleased_bytes.load(relaxed) + 1 : 0;
    stop_waiting(status == Status::ok && slots.starved_at == 0);
    return status;
  } catch (...) {
    stop_waiting(false);
    throw;
  }
}

Status Pool::ask(SizeClass& slots, std::size_t size, Deadline& deadline, Taken& taken) {
  post(size, Urgency::waiting);
  const auto attempt = [&](Look) {
    if (read_answer()) fail(Errc::limit_exceeded, explain_shortage());
    if (search(slots, size, taken)) return true;
    if (is_answered()) post(size, Urgency::waiting);  // it answered an earlier Want, or took the lease back
    return false;
  };
  const Clock::time_point asked = Clock::now();
  const Status status = endpoint_.wait(proto::Activity::memory, deadline, 8, attempt);
  if (status != Status::timeout) return status;
  Deadline grace(asked + daemon_grace);
  const Status late = endpoint_.wait(proto::Activity::memory, grace, 8, [&](Look look) {
    return attempt(look) || (is_explained() && endpoint_.slot().shortage.refused.load(relaxed) == 0);
  });
  return late == Status::ok && !taken.is_taken ? Status::timeout : late;
}

bool Pool::search(SizeClass& slots, std::size_t size, Taken& taken) {
  // From the middle of a lease, a lap ends in the same lease again.
  std::uint64_t tried = 0;
  const std::size_t leases = slots.leases.size();
  for (std::size_t finished = 0; slots.next.lease != nullptr && finished <= leases;
       finished += slots.next.slot == 0 ? 1 : 0) {
    if (take_next(slots, size, taken)) {
      if (tried > long_search && (want_.urgency == Urgency::none || is_answered()) && slots.starved_at == 0) {
        post(size, Urgency::spare);
      }
      return true;
    }
    ++tried;
  }
  drop_revoked(slots);
  return false;
}

void Pool::drop_revoked(SizeClass& slots) const {
  const proto::Control control = endpoint_.client().control();
  const auto dropped = std::erase_if(slots.leases, [&](const Lease& lease) {
    return control.ticket(lease.first_ticket).lease.load(relaxed) != lease.id;
  });
  if (dropped != 0) restart(slots, 0);
}

/// The caller holds a slot, so the daemon cannot take the lease back and free these pages meanwhile.
void Pool::commit(Lease& lease, std::uint64_t end, proto::Handle held) const {
  Client& client = endpoint_.client();
  end = std::min(proto::round_up(end, commit_step), lease.slots * lease.slot_size);
  try {
    client.commit(lease.address + lease.committed, end - lease.committed);
  } catch (const std::system_error& error) {
    client.release(held);
    fail(Errc::out_of_memory, client.subject(), "the kernel has no pages for ",
         format_size(end - lease.committed), " (", error.code().message(),
         "); free memory on the node, or raise this process's cgroup limit");
  }
  lease.committed = end;
}

void Pool::post(std::uint64_t size, Urgency urgency) {
  // A spare Want for the same size is with the daemon already, which declines it or grants it: either wakes
  // us.
  const bool known = want_.urgency == Urgency::spare && want_.size == size && !is_answered();
  want_ = {size, want_.nonce + 1, answers_ & static_cast<std::uint32_t>(proto::Want::Round::mask), urgency};
  shortage_want_ = want_.pack();
  endpoint_.slot().want.store(want_.pack());
  proto::crash_point("want.posted");
  if (!known) endpoint_.client().ring_doorbell();
}

/// If a slot of its own came back before the daemon's answer, the pool is still too small: let the Want
/// stand.
void Pool::stop_waiting(bool still_useful) noexcept {
  const bool pressed = !is_answered() && is_explained();
  want_.urgency = still_useful && !is_answered() ? Urgency::spare : Urgency::none;
  endpoint_.slot().want.store(want_.pack());
  if (pressed) endpoint_.client().ring_doorbell();  // so that it calls off the pressure
  endpoint_.client().report_idle_memory();          // a grant that came too late is idle now
}

bool Pool::read_answer() {
  const proto::Answer& answer = endpoint_.slot().answer;
  const std::uint32_t count = answer.count.load(proto::acquire);  // pairs with Lender::answer
  if (count == answers_) return false;
  answers_ = count;
  const std::uint64_t word = answer.want.load(relaxed);
  Lease lease{answer.lease.load(relaxed), answer.first_ticket.load(relaxed), answer.slots.load(relaxed),
              answer.offset.load(relaxed), answer.slot_size.load(relaxed)};
  if (lease.id == 0) return word == want_.pack() && want_.urgency == Urgency::waiting;

  Client& client = endpoint_.client();
  const std::uint64_t size = proto::Want::unpack(word).size;
  const bool bare = size == proto::Want::bare;
  if ((!bare && size > largest_) || lease.slots == 0 || (lease.slot_size == 0) != bare ||
      lease.slot_size > proto::max_session_size / lease.slots ||
      proto::Address::Memory::get(lease.address) >= proto::max_segments) {
    client.throw_corrupt();
  }
  if (!bare) lease.data = client.locate(lease.address, lease.slots * lease.slot_size);
  add(bare ? bare_ : classes_[proto::size_class(size)], lease);
  client.counter(Counter::leases).fetch_add(1, relaxed);
  return false;
}

void Pool::add(SizeClass& slots, Lease lease) const {
  if (lease.slots == 0 || std::uint64_t{lease.first_ticket} + lease.slots > proto::max_tickets)
    endpoint_.client().throw_corrupt();
  lease.tickets = &endpoint_.client().control().ticket(lease.first_ticket);
  // The new slots go in just behind the newest message, so that the round stays in order of age.
  const std::ptrdiff_t place =
      slots.leases.empty() ? 0 : slots.next.lease - slots.leases.data() + (slots.next.slot != 0 ? 1 : 0);
  slots.leases.insert(slots.leases.begin() + place, lease);
  restart(slots, place);
  slots.starved_at = 0;
}

void Pool::restart(SizeClass& slots, std::ptrdiff_t lease) {
  slots.next = slots.ahead = {slots.leases.empty() ? nullptr : slots.leases.data() + lease};
  std::uint64_t count = 0;
  for (const Lease& one : slots.leases) count += one.slots;
  for (Lease& one : slots.leases) {
    one.stride = count > most_scattered ? 1 : one.slots * 5 / 13;  // near the golden section
    while (std::gcd(one.stride, one.slots) != 1) ++one.stride;
  }
  for (std::uint64_t i = 0; i < std::min((count + 3) / 4, prefetch_distance); ++i)
    slots.ahead.step(slots.leases);
}

bool Pool::is_explained() const {
  return endpoint_.slot().shortage.want.load(proto::acquire) == shortage_want_;
}

}  // namespace shmbroker::detail
