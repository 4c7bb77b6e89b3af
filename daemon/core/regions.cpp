#include "core/regions.hpp"

#include <algorithm>

#include "core/access.hpp"
#include "proto/crash_point.hpp"
#include "proto/transitions.hpp"

namespace shmbroker::core {

using proto::refuse;

Regions::Regions(Context& context, Arena& arena, Lender& lender)
    : context_(context),
      store_(context.store),
      arena_(arena),
      lender_(lender),
      bytes_(context.accounts, context.uid(), Resource::bytes, 0),
      fds_(context.accounts, context.uid(), Resource::fds, 0) {
  for (MemoryId id = 0; id < proto::max_memories; ++id) {
    if (store_.memories.find(id) != nullptr) continue;
    context.host.remove_memory(id);
    if (context.control.memory(id).serial.exchange(0) != 0)
      context.control.header().regions_ended.fetch_add(1);
  }
  publish();
}

bool Regions::claim(const proto::RegionSettings& settings, EndpointId creator, EndpointRecord& endpoint) {
  if (settings.name) proto::check_name(proto::NameOf::region, *settings.name);
  if (settings.keep.value_or(false) && !settings.name)
    refuse(Errc::invalid_argument, "nobody could take up a kept region that has no name; give it one");
  const auto found = std::ranges::find_if(store_.memories, [&](const auto& entry) {
    return !is_segment(entry.second) && entry.second.name == settings.name;
  });
  endpoint.resumed = found != store_.memories.end();
  if (endpoint.resumed) {
    const MemoryRecord& region = found->second;
    if (region.creator) {
      const ClientRecord& rival = store_.clients.at(store_.endpoints.at(*region.creator).client);
      refuse(Errc::in_use, "the client ", proto::quote(rival.name), " (pid ", rival.pid,
             ") has it; end that one, or choose another name");
    }
    if (settings.size != region.size) {
      refuse(Errc::conflict, "size ", proto::format_exact_size(settings.size),
             " conflicts with the region's size ", proto::format_exact_size(region.size),
             "; give that size, or remove it with `shmctl purge SESSION --region NAME`");
    }
    check_memories_match("region", {region}, settings.memory);
    // Other clients have read these already.
    if (settings.tag.value_or(region.tag) != region.tag)
      refuse_conflict("region", "tag", std::to_string(*settings.tag), std::to_string(region.tag));
    if (settings.flags.value_or(region.flags) != region.flags)
      refuse_conflict("region", "flags", std::to_string(*settings.flags), std::to_string(region.flags));
    endpoint.memory = found->first;
  } else if (!create(settings, endpoint.memory)) {
    return false;
  }
  MemoryRecord& claimed = store_.memories.edit(endpoint.memory);
  claimed.creator = creator;
  claimed.is_kept = settings.keep.value_or(claimed.is_kept);
  return true;
}

std::optional<MemoryId> Regions::add_segment(const std::string& name,
                                             const proto::SessionSettings& settings) {
  if (!settings.size)
    refuse(Errc::invalid_argument, "it has no segment ", proto::quote(name), "; give a `size` to add one");
  if (*settings.size > proto::max_session_size - store_.session().size)
    refuse(Errc::limit_exceeded, "its segments would exceed ", proto::format_size(proto::max_session_size),
           "; make them smaller");
  const MemoryRecord& first = store_.memories.at(0);
  MemoryId id = 0;
  if (!create(
          {*settings.size, name, {first.prefault, first.lock, first.huge_pages, settings.memory.numa_nodes}},
          id, true))
    return std::nullopt;
  store_.edit_session().size += *settings.size;
  arena_.add_segment(store_.memories.at(id));
  store_.commit();
  arena_.publish();
  publish();
  return id;
}

bool Regions::create(const proto::RegionSettings& settings, MemoryId& id, bool is_added) {
  std::vector<MemoryRecord> plan = plan_memories(settings.size, settings.memory);
  if (plan.size() != 1)
    refuse(Errc::invalid_argument, is_added ? "a named segment" : "a region",
           " lies on one NUMA node; make one for each");
  id = store_.memories.vacancy(proto::max_segments);
  if (id == proto::max_memories) {
    refuse(Errc::limit_exceeded, "the session has ", proto::max_memories - proto::max_segments,
           " regions, which is the most; use fewer and larger ones");
  }
  context_.accounts.require(context_.uid(), Resource::fds, 1);
  if ((!is_added || plan.front().prefault) &&
      !lender_.afford(file_size_of(plan.front()), {"it needs", "make it smaller"}))
    return false;
  plan.front().is_added = is_added;
  plan.front().name = settings.name.value_or("");
  plan.front().tag = settings.tag.value_or(0);
  plan.front().flags = settings.flags.value_or(0);
  create_memory(context_.host, store_, id, plan.front());
  return true;
}

std::vector<proto::LeaseFacts> Regions::leases_of(MemoryId region) const {
  std::vector<proto::LeaseFacts> leases;
  for (const LeaseId id : store_.leases.with(By::region, region))
    leases.push_back({id, store_.leases.at(id).first_ticket, store_.leases.at(id).slots});
  return leases;
}

void Regions::part(MemoryId region, proto::Parting parting) {
  MemoryRecord& record = store_.memories.edit(region);
  record.creator.reset();
  // One that could not be prepared is not worth keeping.
  if (parting == proto::Parting::removed || !record.prepared) record.name.clear();
}

void Regions::settle() {
  for (auto next = store_.memories.from(proto::max_segments); next != store_.memories.end();) {
    const MemoryId id = next->first;
    const MemoryRecord& region = (next++)->second;
    const bool is_kept = !region.name.empty() && (region.is_kept || store_.session().persistent);
    if (region.creator || region.is_added || arena_.has_lease_in(id) || is_kept || !return_leases(id))
      continue;
    store_.memories.erase(id);
    store_.commit();
    context_.control.memory(id).serial.store(0);
    proto::crash_point("region.ending");
    context_.control.header().regions_ended.fetch_add(1);
    context_.host.remove_memory(id);
  }
  publish();
}

void Regions::publish() {
  std::uint64_t bytes = 0;
  for (const auto& [id, memory] : store_.memories) {
    proto::MemorySlot& slot = context_.control.memory(id);
    // Every release of a block reads that line, so it is written only to change it.
    if (slot.creator.load() != memory.creator.value_or(nobody))
      slot.creator.store(memory.creator.value_or(nobody));
    if (slot.serial.load() != memory.serial) slot.serial.store(memory.serial);
    if (memory.annex_of) continue;  // the arena counts it
    bytes += file_size_of(memory) - (is_segment(memory) ? proto::round_up(memory.size, proto::page_size) : 0);
  }
  bytes_.set(bytes);
  fds_.set(store_.memories.size());
}

/// False while a block is out.
bool Regions::return_leases(MemoryId region) {
  const std::vector<proto::LeaseFacts> leases = leases_of(region);
  // All or none, since another creator may yet take it up and is owed every block.
  for (const proto::LeaseFacts& lease : leases) {
    for (TicketId id = lease.first_ticket; id < lease.first_ticket + lease.slots; ++id) {
      const proto::Phase phase = proto::state_of(context_.control.ticket(id)).phase;
      if (phase != proto::Phase::free && phase != proto::Phase::returned) return false;
    }
  }
  for (const proto::LeaseFacts& lease : leases) {
    for (TicketId id = lease.first_ticket; id < lease.first_ticket + lease.slots; ++id) {
      proto::Ticket& ticket = context_.control.ticket(id);
      proto::Transition::collect_block(ticket, proto::state_of(ticket).generation);
    }
    if (!arena_.revoke(lease.id)) return false;
  }
  return true;
}

}  // namespace shmbroker::core
