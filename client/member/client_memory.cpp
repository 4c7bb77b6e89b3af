// The part of Client that maps segments and regions. A mapping is made while forks are held off; preparation
// and the user's notices, which may take long, come after that.
#include "client/member/client.hpp"
#include "client/member/preparation.hpp"
#include "os/memfd.hpp"

namespace shmbroker::detail {
namespace {

os::Mapping map_memory(const os::Fd& file, const proto::MemoryFacts& facts, os::Access access,
                       os::Fit fit = os::Fit::whole) {
  if (facts.id >= proto::max_memories || os::file_size(file) < facts.size)
    proto::refuse(Errc::protocol_error, "the daemon's reply does not fit its memory");
  return {file, access, facts.prefault || facts.numa_node || facts.is_added ? os::Fit::whole : fit};
}

const os::Fd& file_of(const Response<proto::Mapped>& response) {
  if (response.fds.empty()) proto::refuse(Errc::protocol_error, "the daemon's reply lacks its descriptor");
  return response.fds.front();
}

}  // namespace

void Client::map_segments(Response<proto::Joined>& response, os::Fit fit, const ProgressNotice& on_progress) {
  std::vector<os::Mapping> mappings;
  for (const proto::MemoryFacts& segment : joined_.segments) {
    segment_fds_.emplace_back().reset(response.fds.at(3 + mappings.size()).release());
    mappings.push_back(map_memory(segment_fds_.back(), segment, memories_.access(), fit));
  }
  mapped_size_ = mappings.front().bytes().size();
  response.fds.clear();
  response.no_forks.unlock();

  std::uint64_t total = 0;
  for (const proto::MemoryFacts& segment : joined_.segments) total += segment.size;
  Preparation preparation(on_progress, total);
  for (std::size_t index = 0; index < mappings.size(); ++index) {
    const proto::MemoryFacts& segment = joined_.segments[index];
    if (!is_read_only()) preparation.apply(segment, mappings[index], segment_fds_[index]);
    if (!is_read_only() && !segment.prepared) connection_.call(proto::Prepared{segment.id});
    memories_.add(segment, std::move(mappings[index]));
  }
}

std::uint64_t Client::prepare_region(proto::MemoryId id, const ProgressNotice& on_progress) {
  os::Fd file;
  Response<proto::Mapped> response = connection_.call(proto::Map{id});
  const proto::MemoryFacts& region = response.body.memory;
  os::Mapping mapping = map_memory(file_of(response), region, memories_.access());
  file.reset(response.fds.front().release());
  response.no_forks.unlock();

  const bool is_mapped = memories_.has(id, region.serial);
  Preparation(on_progress, region.size).apply(region, is_mapped ? memories_.mapping(id) : mapping, file);
  if (!region.prepared) connection_.call(proto::Prepared{id});
  memories_.add(region, std::move(mapping));
  return region.size;
}

void Client::ask_for_region(proto::MemoryId id) {
  if (id < proto::max_segments) return;
  counter(Counter::daemon_requests).fetch_add(1, proto::relaxed);
  about(subject_ + "cannot map a region for a message: ", [&] {
    Response<proto::Mapped> response;
    try {
      response = connection_.call(proto::Map{id});
    } catch (const proto::Refusal& refusal) {
      if (refusal.errc() == Errc::not_found) return;
      throw;
    }
    os::Mapping mapping = map_memory(file_of(response), response.body.memory, memories_.access());
    response.fds.clear();
    response.no_forks.unlock();
    memories_.add(response.body.memory, std::move(mapping));
  });
}

void Client::map_all() {
  memories_.sweep(control_);
  for (proto::MemoryId id = proto::max_segments; id < proto::max_memories; ++id) {
    if (control_.memory(id).serial.load() != 0) map_region(id);
  }
}

void Client::require_in_reach(std::uint64_t address, std::uint64_t size) const {
  const std::uint64_t end = proto::Address::Offset::get(address) + size;
  if (proto::Address::Memory::get(address) != 0 || end <= mapped_size_ ||
      end > proto::round_up(segment_size(0), proto::page_size))
    return;
  fail(Errc::limit_exceeded, subject_, "a message reaches ", proto::format_size(end),
       " into the session, and this process had address space for the first ",
       proto::format_size(mapped_size_), "; raise ulimit -v, or give the session that size");
}

void Client::throw_unmapped(std::uint64_t address, std::uint64_t size) const {
  require_in_reach(address, size);
  throw_corrupt();
}

void Client::commit(std::uint64_t address, std::uint64_t size) {
  const proto::MemoryId id = proto::Address::Memory::get32(address);
  memories_.mapping(id).commit(segment_fds_.at(place_of(id)), proto::Address::Offset::get(address), size);
}

}  // namespace shmbroker::detail
