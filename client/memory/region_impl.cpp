#include "client/memory/region_impl.hpp"

#include <bit>

namespace shmbroker::detail {
namespace {

using proto::Phase;
using proto::relaxed;

constexpr std::chrono::microseconds plea_interval{200};
/// With little of its region out, a creator that finds nothing is more likely idle than starved.
constexpr std::chrono::milliseconds idle_plea_interval{500};

}  // namespace

RegionImpl::RegionImpl(Client& client, const Opening& opening, ReleaseNotice callback,
                       const ProgressNotice& on_progress)
    : OnEndpoint(client, opening, Wait::adaptive), pool_(endpoint()), callback_(std::move(callback)) {
  const proto::MemoryId id = opening.opened.memory;
  try {
    const std::uint64_t size = about(opening.subject, [&] { return client.prepare_region(id, on_progress); });
    bytes_ = {client.locate(proto::Address::of(id), size), size};
  } catch (...) {
    if (!opening.opened.resumed) endpoint().set_parting(proto::Parting::removed);
    throw;
  }
  for (const ReleasedBlock& block : outstanding()) bytes_out_ += block.size;
  // The creator before this one may have died between clearing a bit and freeing its ticket.
  for (const Lease& lease : pool_.bare_leases()) {
    for (proto::TicketId ticket = lease.first_ticket; ticket < lease.first_ticket + lease.slots; ++ticket) {
      if (proto::state_of(client.control().ticket(ticket)).phase == Phase::returned)
        proto::flag_return(client.control(), ticket);
    }
  }
}

Message RegionImpl::message(std::size_t offset, std::size_t size, std::uint64_t hint) {
  if (offset > bytes_.size() || size > bytes_.size() - offset) [[unlikely]] {
    fail(Errc::invalid_argument, endpoint().subject(), "a block of ", size, " bytes at offset ", offset,
         " lies outside its ", bytes_.size(), " bytes; stay within bytes()");
  }
  Client& client = endpoint().client();
  if (client.is_interrupted()) [[unlikely]]
    throw_status(Status::interrupted);
  proto::Handle handle;
  Deadline deadline(Timeout::never());
  require_ok(pool_.take_blank(deadline, handle));
  proto::Ticket& ticket = client.control().ticket(handle.ticket);
  const proto::Extras extras{size, 0, proto::regional};
  client.control().note(handle.ticket).size.store(size, relaxed);
  client.control().note(handle.ticket).hint.store(hint, relaxed);
  ticket.address.store(proto::Address::of(endpoint().opened().memory, offset), relaxed);
  ticket.extras.store(extras.pack(), relaxed);
  proto::set_kind(ticket, proto::Kind::block);
  proto::crash_point("block.noted");
  proto::Transition::complete(ticket, handle.generation, client.id());
  bytes_out_ += size;
  next_plea_.reset();
  // A creator that sleeps on fd() has to poll once more, to ask for the blocks that lossy receivers keep.
  if (2 * bytes_out_ >= bytes_.size() && client.control().header().lossy_links.load(relaxed) != 0) stir();
  Message message;
  MessageAccess::fill(message, endpoint(), handle, bytes_.data() + offset, extras, true);
  return message;
}

std::size_t RegionImpl::poll(Timeout timeout) {
  if (in_callback_)
    fail(Errc::invalid_argument, endpoint().subject(), "its callback called poll(); return from it first");
  gathered_.clear();
  if (Deadline deadline(timeout); !gather() && !deadline.is_immediate()) wait(deadline);
  if (gathered_.empty()) {
    endpoint().client().check_fate();
    note_vain_look(false);
  }
  rest();
  if (gathered_.empty() || !callback_) return gathered_.size();
  in_callback_ = true;
  try {
    callback_(gathered_);
  } catch (...) {
    in_callback_ = false;
    throw;
  }
  in_callback_ = false;
  return gathered_.size();
}

void RegionImpl::wait(Deadline& deadline) {
  const proto::Header& header = endpoint().client().control().header();
  for (Clock::duration patience = plea_interval;;
       patience = std::min<Clock::duration>(2 * patience, idle_plea_interval)) {
    Deadline round(
        std::min(deadline.time(),
                 Clock::now() + (header.lossy_links.load(relaxed) != 0 ? patience : idle_plea_interval)));
    const Status status = endpoint().wait(proto::Activity::blocks, round, 16, [&](Look look) {
      if (gather()) return true;
      if (look != Look::quick) note_vain_look(look == Look::before_sleep);
      return false;
    });
    if (status == Status::interrupted) throw_status(status);
    if (status == Status::ok || Clock::now() >= deadline.time()) return;
  }
}

void RegionImpl::note_vain_look(bool sleeps) {
  Client& client = endpoint().client();
  if (bytes_out_ == 0 || client.control().header().lossy_links.load(relaxed) == 0) return;
  const bool mostly_out = 2 * bytes_out_ >= bytes_.size();
  const Clock::time_point now = Clock::now();
  const Clock::time_point next = now + (mostly_out ? plea_interval : idle_plea_interval);
  if (!next_plea_) next_plea_ = next;
  if (now < *next_plea_ && !(mostly_out && sleeps)) return;
  next_plea_ = next;
  endpoint().slot().starved.store(1);
  client.ring_doorbell();
}

template <class Visit>
void RegionImpl::each_flagged(Visit visit) const {
  const proto::Control control = endpoint().client().control();
  for (const Lease& lease : pool_.bare_leases()) {
    const proto::TicketId end = lease.first_ticket + lease.slots;
    for (proto::TicketId first = lease.first_ticket / 64 * 64; first < end; first += 64) {
      std::uint64_t bits = control.returns(first).load();  // pairs with flag_return, after a sleeper's notice
      if (first < lease.first_ticket) bits &= UINT64_MAX << (lease.first_ticket - first);
      if (end < first + 64) bits &= UINT64_MAX >> (first + 64 - end);
      if (bits != 0) visit(first, control.returns(first), bits);
    }
  }
}

bool RegionImpl::gather() {
  const proto::Control control = endpoint().client().control();
  each_flagged([&](proto::TicketId first, proto::Word64& word, std::uint64_t bits) {
    const auto lowest = [&](std::uint64_t left) {
      return first + static_cast<proto::TicketId>(std::countr_zero(left));
    };
    if (gathered_.capacity() < gathered_.size() + 64) gathered_.reserve(2 * gathered_.size() + 64);
    for (std::uint64_t left = bits; left != 0; left &= left - 1)
      prefetch_for_write(&control.ticket(lowest(left)));
    word.fetch_and(~bits);
    proto::crash_point("block.unflagged");
    for (std::uint64_t left = bits; left != 0; left &= left - 1) {
      proto::Ticket& ticket = control.ticket(lowest(left));
      const proto::TicketState state = proto::state_of(ticket);
      if (state.phase != Phase::returned) continue;  // the daemon flags them again after a death
      gathered_.push_back(block_at(lowest(left)));
      bytes_out_ -= gathered_.back().size;
      next_plea_.reset();
      proto::Transition::collect_block(ticket, state.generation);
    }
  });
  return !gathered_.empty();
}

bool RegionImpl::is_ready(Look look) {
  bool any = false;
  each_flagged(
      [&](proto::TicketId /*first*/, proto::Word64& /*word*/, std::uint64_t /*bits*/) { any = true; });
  if (!any) note_vain_look(look == Look::before_sleep);
  return any;
}

ReleasedBlock RegionImpl::block_at(proto::TicketId id) const {
  const proto::Control control = endpoint().client().control();
  return {proto::Address::Offset::get(proto::address_of(control.ticket(id))),
          control.note(id).size.load(relaxed), control.note(id).hint.load(relaxed)};
}

std::vector<ReleasedBlock> RegionImpl::outstanding() const {
  std::vector<ReleasedBlock> blocks;
  for (const Lease& lease : pool_.bare_leases()) {
    for (proto::TicketId id = lease.first_ticket; id < lease.first_ticket + lease.slots; ++id) {
      const Phase phase = proto::state_of(endpoint().client().control().ticket(id)).phase;
      if (phase != Phase::free && phase != Phase::pending) blocks.push_back(block_at(id));
    }
  }
  std::ranges::sort(blocks, {}, &ReleasedBlock::offset);
  return blocks;
}

}  // namespace shmbroker::detail
