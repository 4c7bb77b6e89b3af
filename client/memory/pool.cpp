#include "client/memory/pool.hpp"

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
/// How long the daemon gets to add a lease before a search through many held messages goes on.
constexpr auto growth_grace = 20ms;
/// The same for a modest request, and how long the pool does without after a refusal, or with no answer.
constexpr auto modest_grace = 200ms;
constexpr auto pause_after_refusal = 100ms;
constexpr auto pause_after_silence = 10s;

/// How long a part of a batch is held with no progress, and how long others then have to take it.
constexpr auto batch_patience = 20ms;
constexpr auto batch_pause = 5ms;

constexpr std::uint32_t shallow_capacity = 128;

/// What a slot takes of the session when memory is short, and leases are as small as can be.
std::uint64_t footprint(std::uint64_t size) {
  const std::uint64_t slot = proto::slot_size_for(size);
  return slot >= proto::page_size ? proto::round_up(slot, proto::page_size)
                                  : proto::page_size / (proto::page_size / slot);
}

}  // namespace

Pool::Pool(Endpoint& endpoint)
    : endpoint_(endpoint),
      largest_(std::min(endpoint.client().segment_size(endpoint.opened().memory),
                        endpoint.client().cap().value_or(UINT64_MAX))) {
  for (const proto::LeaseFacts& lease : endpoint.opened().leases)
    bare_.add(endpoint.client(), {lease.id, lease.first_ticket, lease.slots});
  // A pool with no channel has a capacity of 0. Its receivers may be close behind too.
  if (endpoint.opened().capacity > shallow_capacity) return;
  for (Round& round : rounds_) round.keep_sparse();
}

/// The last slot may be cut to its message, and the others are whole.
bool Pool::could_hold(std::uint64_t size, std::size_t count) const {
  return size <= largest_ && (count <= 1 || count - 1 <= (largest_ - size) / footprint(size));
}

void Pool::check_fits(std::size_t size, std::size_t count) const {
  const Client& client = endpoint_.client();
  client.require_writable("allocate");
  const std::uint64_t segment_size = client.segment_size(endpoint_.opened().memory);
  const std::uint64_t segment = proto::round_up(segment_size, proto::page_size);
  if (size <= largest_ && endpoint_.opened().memory == client.segment() &&
      size > std::max(client.reserve(), segment - client.reserve())) {
    fail(Errc::too_large, client.subject(), "cannot allocate ", format_size(size),
         ": a message lies within this client's reserve of ", format_size(client.reserve()),
         " or in the rest of the session's ", format_size(client.size()), "; raise either");
  }
  if (could_hold(size, count)) return;
  const bool capped = largest_ < segment_size;
  const char* whole = segment_size < client.size() ? ": its segment of the session is " : ": the session is ";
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
  const bool natural = alignment <= proto::page_size && rounded <= proto::largest_classed;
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
  const std::size_t before = blanks_.size();
  count += before;
  Status status = Status::ok;
  try {
    blanks_.reserve(count);
    for (proto::Handle blank; blanks_.size() < count && (status = take_blank(deadline, blank)) == Status::ok;)
      blanks_.push_back(blank);
  } catch (...) {
    give_back_blanks(before);
    throw;
  }
  if (status != Status::ok) give_back_blanks(before);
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

/// May time out ahead of the deadline, once it holds some.
[[gnu::flatten]] Status Pool::allocate_all(std::size_t size, Deadline& deadline,
                                           std::span<Message> messages) {
  Status status = messages.empty() ? Status::ok : allocate(size, deadline, messages.front());
  for (std::size_t i = 1; i < messages.size() && status == Status::ok; ++i) {
    const MessageAccess::Mould mould(endpoint_.client(), {size}, true);
    Message* next = &messages[i];
    const std::uint32_t run = rounds_[proto::group_of(size)].take_run(
        endpoint_.client(), size, messages.size() - i,
        [&](proto::Handle handle, std::byte* data) { mould.fill(*next++, handle, data); });
    endpoint_.take_references(run);
    i += run;
    if (i == messages.size()) break;
    if (allocate_quickly(size, messages[i])) continue;
    const auto patience =
        batch_patience * (1 + endpoint_.opened().endpoint_serial % 7);  // differs between rivals
    Deadline sooner(std::min(deadline.time(), Clock::now() + patience));
    status = allocate(size, sooner, messages[i]);
  }
  return status;
}

bool Pool::allocate_block(Round& round, std::size_t size, Message& message) {
  Taken taken;
  if (round.take_block(endpoint_.client(), size, taken)) fill(message, taken, size);
  return taken.is_taken;
}

Status Pool::allocate_slowly(std::size_t size, Deadline& deadline, Message& message) {
  endpoint_.client().check_fate();
  check_fits(size, 1);
  Taken taken;
  const Status status = take_slowly_from(rounds_[proto::group_of(size)], size, deadline, taken);
  if (status == Status::ok) fill(message, taken, size);
  return status;
}

Status Pool::take_slowly_from(Round& round, std::size_t size, Deadline& deadline, Taken& taken) {
  endpoint_.client().check_fate();
  read_answer();
  if (is_modest_) return take_if_spare(round, size, taken) ? Status::ok : Status::timeout;
  const proto::Header& header = endpoint_.client().control().header();
  const bool starved = !round.leases().empty() && header.unleased_bytes.load(relaxed) < round.starved_at;
  const bool may_grow = !starved && (want_.urgency == Urgency::none || is_answered());
  const Round::Search result = round.search(endpoint_.client(), size, !may_grow, taken);
  if (result == Round::Search::too_long) grow(round, size, growth_grace);
  if (result == Round::Search::found && may_grow && round.wants_spreading()) post(size, Urgency::spare);
  if (result == Round::Search::found || (result == Round::Search::too_long && search(round, size, taken)))
    return Status::ok;
  const auto search_or_shed = [&](Look) {
    do {
      if (search(round, size, taken)) return true;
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
    const Status status = ask(round, size, deadline, taken);
    round.starved_at = is_explained() && !is_answered() ? header.unleased_bytes.load(relaxed) + 1 : 0;
    if (status == Status::timeout && keeps_asking_) return status;
    stop_waiting(status == Status::ok && round.starved_at == 0);
    return status;
  } catch (...) {
    stop_waiting(false);
    throw;
  }
}

bool Pool::take_if_spare(Round& round, std::size_t size, Taken& taken) {
  if (search(round, size, taken)) return true;
  if (Clock::now() < next_modest_want_) return false;
  grow(round, size, modest_grace);
  if (search(round, size, taken)) return true;
  next_modest_want_ = Clock::now() + (is_answered() ? pause_after_refusal : pause_after_silence);
  return false;
}

bool Pool::may_allocate(std::size_t size) {
  read_answer();
  if (is_answered() || want_.urgency != Urgency::waiting) return true;
  Taken taken;
  if (!search(rounds_[proto::group_of(size)], size, taken)) return false;
  endpoint_.client().release(taken.handle);
  return true;
}

void Pool::grow(Round& round, std::size_t size, Clock::duration patience) {
  const std::size_t before = round.leases().size();
  post(size, Urgency::spare);
  Deadline grace(Clock::now() + patience);
  static_cast<void>(endpoint_.wait(proto::Activity::memory, grace, 8, [&](Look) {
    read_answer();
    return is_answered();
  }));
  if (is_answered() && round.leases().size() == before)
    round.starved_at = endpoint_.client().control().header().unleased_bytes.load(relaxed) + 1;
}

Status Pool::ask(Round& round, std::size_t size, Deadline& deadline, Taken& taken) {
  post(size, Urgency::waiting);
  const auto attempt = [&](Look) {
    if (read_answer()) fail(Errc::limit_exceeded, explain_shortage());
    if (search(round, size, taken)) return true;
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

void Pool::post(std::uint64_t size, Urgency urgency) {
  // A spare Want for the same size is with the daemon already, which declines it or grants it: either wakes
  // us.
  const bool known = want_.urgency == Urgency::spare && want_.size == size && !is_answered();
  want_ = {size, want_.nonce + 1, answers_ & static_cast<std::uint32_t>(proto::Want::Round::mask), urgency};
  shortage_want_ = want_.pack();
  endpoint_.slot().want.store(want_.pack());
  proto::crash_point("want.posted");
  endpoint_.client().control().flag(proto::Flagged::endpoints, endpoint_.opened().endpoint);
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
  lease.is_annex = client.is_annex(proto::Address::Memory::get32(lease.address));
  if ((!bare && size > largest_) || lease.slots == 0 || (lease.slot_size == 0) != bare ||
      lease.slot_size > proto::max_session_size / lease.slots || (lease.is_annex && (bare || size == 0))) {
    client.throw_corrupt();
  }
  if (!bare && !lease.is_annex) lease.data = client.locate(lease.address, lease.slots * lease.slot_size);
  (bare ? bare_ : rounds_[proto::group_of(size)]).add(client, std::move(lease));
  client.counter(Counter::leases).fetch_add(1, relaxed);
  return false;
}

bool Pool::is_explained() const {
  return endpoint_.slot().shortage.want.load(proto::acquire) == shortage_want_;
}

}  // namespace shmbroker::detail
