#include "client/member/preparation.hpp"

#include <sys/resource.h>

#include <fstream>

#include "os/placement.hpp"
#include "proto/crash_point.hpp"
#include "proto/layout.hpp"
#include "proto/text.hpp"

namespace shmbroker::detail {
namespace {

using proto::format_size;
using proto::refuse;

constexpr std::uint64_t step = 32 * proto::huge_page_size;

void bind(std::span<std::byte> bytes, std::uint32_t node) try {
  os::bind_to_node(bytes, node);
} catch (const std::system_error& error) {
  std::string nodes;
  std::ifstream("/sys/devices/system/node/has_memory") >> nodes;
  const bool unknown = error.code() == std::errc::invalid_argument && !nodes.empty();
  refuse(Errc::unavailable, "cannot bind memory to NUMA node ", node, " (", error.code().message(), "); ",
         unknown ? "choose among this machine's nodes (" + nodes + ") that this process's cpuset allows"
                 : "allow this process the mbind system call, or ask for no node");
}

void lock(std::span<std::byte> bytes) try { os::lock_pages(bytes); } catch (const std::system_error& error) {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  refuse(Errc::unavailable, "cannot lock ", format_size(bytes.size()), " (", error.code().message(),
         "): this process may lock ",
         limit.rlim_cur == RLIM_INFINITY ? "any amount" : format_size(limit.rlim_cur),
         "; raise that (ulimit -l, or LimitMEMLOCK= under systemd), or do without locking");
}

void collapse(std::span<std::byte> bytes) try {
  os::collapse(bytes);
} catch (const std::system_error& error) {
  refuse(Errc::unavailable, "cannot make transparent huge pages (", error.code().message(), "); ",
         error.code() == std::errc::invalid_argument
             ? "that needs Linux 6.1 and pages of 4 KiB, with them neither denied in "
               "/sys/kernel/mm/transparent_hugepage/shmem_enabled nor disabled for this process"
             : "free or compact the machine's memory",
         ", or fill the hugetlb pool (vm.nr_hugepages)");
}

/// The pool reserves pages on any node, and only a fault through this mapping heeds its binding.
void place_pooled(std::span<std::byte> bytes, std::uint32_t node) {
  for (std::uint64_t offset = 0; offset < bytes.size(); offset += proto::huge_page_size) {
    std::string cause;
    try {
      const std::uint32_t actual = os::node_of(&bytes[offset]);
      if (actual == node) continue;
      cause = proto::text("the kernel gave one on node ", actual);
    } catch (const std::system_error& error) {
      cause = error.code().message();
    }
    refuse(Errc::unavailable, "NUMA node ", node, " had ", offset / proto::huge_page_size, " of the ",
           bytes.size() / proto::huge_page_size, " huge pages that are needed (", cause,
           "); raise /sys/devices/system/node/node", node, "/hugepages/hugepages-2048kB/nr_hugepages");
  }
}

}  // namespace

void Preparation::apply(const proto::MemoryFacts& facts, const os::Mapping& mapping, const os::Fd& file) {
  const os::Uncancellable whole;
  if (!facts.prepared && facts.numa_node) bind(mapping.bytes(), *facts.numa_node);
  if (!facts.prepared && facts.numa_node && facts.huge_pages == HugePages::pool)
    place_pooled(mapping.bytes(), *facts.numa_node);
  if (!facts.prepared && facts.prefault) prefault(facts, mapping, file);
  if (facts.lock && facts.huge_pages != HugePages::pool) lock(mapping.bytes());  // the pool is never swapped
}

void Preparation::prefault(const proto::MemoryFacts& facts, const os::Mapping& mapping, const os::Fd& file) {
  const std::span<std::byte> bytes = mapping.bytes();
  for (std::uint64_t offset = 0; offset < bytes.size(); offset += step) {
    const std::uint64_t size = std::min(step, bytes.size() - offset);
    try {
      // A collapse needs one page of each huge page, and fills in the others at less cost.
      const bool collapses = facts.huge_pages == HugePages::transparent;
      for (std::uint64_t at = offset; collapses && at < offset + size; at += proto::huge_page_size)
        mapping.commit(file, at, 1);
      if (collapses) collapse(bytes.subspan(offset, size));
      mapping.commit(file, offset, size);
    } catch (const std::system_error& error) {
      refuse(Errc::out_of_memory, "the kernel ran out of pages after ", format_size(offset), " of ",
             format_size(bytes.size()), " (", error.code().message(), "); free memory",
             facts.numa_node ? " on that NUMA node" : "", ", or raise this process's cgroup limit");
    }
    proto::crash_point("memory.prefaulting");
    done_ += std::min(size, facts.size - std::min(offset, facts.size));
    if (on_progress_) on_progress_(done_, total_);
  }
}

}  // namespace shmbroker::detail
