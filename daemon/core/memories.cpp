#include "core/memories.hpp"

#include <system_error>

#include "core/access.hpp"
#include "proto/crash_point.hpp"
#include "proto/text.hpp"

namespace shmbroker::core {

using proto::refuse;

std::vector<MemoryRecord> plan_memories(std::uint64_t size, const proto::MemorySettings& settings) {
  if (size == 0 || size > proto::max_session_size) {
    refuse(Errc::invalid_argument, "a size of ", proto::format_exact_size(size),
           " is impossible; give one from 1 B to ", proto::format_size(proto::max_session_size));
  }
  if (settings.prefault == false && settings.wants_prefault())
    refuse(Errc::invalid_argument, "locked and huge pages are always prefaulted; leave `prefault` out");
  const std::vector<std::uint32_t> nodes = settings.numa_nodes.value_or(std::vector<std::uint32_t>());
  if (nodes.size() > proto::max_segments) {
    refuse(Errc::limit_exceeded, "`numa_nodes` has ", nodes.size(), " entries, and the most is ",
           proto::max_segments, "; use more sessions");
  }
  std::vector<MemoryRecord> memories(std::max<std::size_t>(nodes.size(), 1));
  for (std::size_t i = 0; i < memories.size(); ++i) {
    memories[i] = {.size = (size + memories.size() - 1) / memories.size(),
                   .prefault = settings.wants_prefault(),
                   .lock = settings.lock.value_or(false),
                   .huge_pages = settings.huge_pages.value_or(HugePages::none),
                   .prepared = !settings.wants_prefault() && nodes.empty()};
    if (!nodes.empty()) memories[i].numa_node = nodes[i];
  }
  return memories;
}

void check_memories_match(std::string_view kind, const std::vector<MemoryRecord>& memories,
                          const proto::MemorySettings& settings) {
  const MemoryRecord& first = memories.front();
  const auto check_flag = [&](std::string_view option, std::optional<bool> wanted, bool actual) {
    if (wanted && *wanted != actual)
      refuse_conflict(kind, option, *wanted ? "true" : "false", actual ? "true" : "false");
  };
  check_flag("lock", settings.lock, first.lock);
  check_flag("prefault", settings.prefault, first.prefault);
  if (settings.huge_pages && settings.huge_pages != first.huge_pages &&
      (settings.huge_pages != HugePages::any || first.huge_pages == HugePages::none)) {
    refuse_conflict(kind, "huge_pages", proto::name_of(*settings.huge_pages),
                    proto::name_of(first.huge_pages));
  }
  std::vector<std::uint32_t> nodes;
  for (const MemoryRecord& memory : memories) {
    if (memory.numa_node) nodes.push_back(*memory.numa_node);
  }
  if (settings.numa_nodes && settings.numa_nodes != nodes)
    refuse_conflict(kind, "NUMA nodes", spell_ids(*settings.numa_nodes), spell_ids(nodes));
}

std::uint64_t file_size_of(const MemoryRecord& memory) {
  return proto::round_up(memory.size,
                         memory.huge_pages == HugePages::none ? proto::page_size : proto::huge_page_size);
}

void create_memory(SessionHost& host, Store& store, MemoryId id, MemoryRecord memory) {
  const std::uint64_t size = file_size_of(memory);
  if (memory.huge_pages == HugePages::any || memory.huge_pages == HugePages::pool) {
    try {
      host.create_memory(id, size, true);
      memory.huge_pages = HugePages::pool;
    } catch (const std::system_error& error) {
      if (error.code() == std::errc::too_many_files_open) throw;
      if (memory.huge_pages == HugePages::pool) {
        refuse(Errc::unavailable, "the hugetlb pool lacks ", size / proto::huge_page_size,
               " free pages of 2 MiB (", error.code().message(),
               "); raise vm.nr_hugepages, or ask for transparent huge pages");
      }
      memory.huge_pages = HugePages::transparent;
    }
  }
  if (memory.huge_pages != HugePages::pool) host.create_memory(id, size, false);
  proto::crash_point("memory.created");
  memory.id = id;
  memory.serial = store.take_serial();
  store.memories.edit(id) = std::move(memory);
}

std::vector<MemoryRecord> segments_of(const Store& store) {
  std::vector<MemoryRecord> segments;
  for (const auto& [id, memory] : store.memories) {
    if (id < proto::max_segments) segments.push_back(memory);
  }
  return segments;
}

}  // namespace shmbroker::core
