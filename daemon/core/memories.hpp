// What segments and regions have in common: their settings, their records and their files.
// Each call that takes settings throws proto::Refusal.
#pragma once

#include <string_view>
#include <vector>

#include "core/store.hpp"

namespace shmbroker::core {

/// All that a segment or a region may hold, as addresses.
constexpr Extent space_of(MemoryId id) { return {proto::Address::of(id), proto::max_session_size}; }

/// One record for each NUMA node, or a single one, with equal shares of `size`.
std::vector<MemoryRecord> plan_memories(std::uint64_t size, const proto::MemorySettings& settings);
/// `kind` is "session" or "region".
void check_memories_match(std::string_view kind, const std::vector<MemoryRecord>& memories,
                          const proto::MemorySettings& settings);

/// What it takes of the machine: whole pages of the size that it has.
std::uint64_t file_size_of(const MemoryRecord& memory);
/// Makes the file and the record, and leaves the commit to the caller.
void create_memory(SessionHost& host, Store& store, MemoryId id, MemoryRecord memory);

std::vector<MemoryRecord> segments_of(const Store& store);

inline bool is_segment(const MemoryRecord& memory) {
  return memory.id < proto::max_segments || memory.is_added;
}

}  // namespace shmbroker::core
