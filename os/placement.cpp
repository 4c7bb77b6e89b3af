#include "os/placement.hpp"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "os/fd.hpp"

namespace shmbroker::os {

void bind_to_node(std::span<std::byte> range, std::uint32_t numa_node) {
  std::array<std::uint64_t, 16> nodes{};  // an empty set is refused, as an unknown node is
  if (numa_node / 64 < nodes.size()) nodes.at(numa_node / 64) = std::uint64_t{1} << numa_node % 64;
  check(::syscall(SYS_mbind, range.data(), range.size(), MPOL_BIND, nodes.data(), 64 * nodes.size() + 1, 0),
        "bind memory to a NUMA node");
}

std::uint32_t node_of(const std::byte* page) {
  int node = 0;
  check(::syscall(SYS_get_mempolicy, &node, nullptr, 0, page, MPOL_F_NODE | MPOL_F_ADDR), "commit a page");
  return static_cast<std::uint32_t>(node);
}

void collapse(std::span<std::byte> range) {
  // With larger base pages they are larger too, and the kernel would find nothing to do in the range.
  std::uint64_t size = 0;
  std::ifstream("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size") >> size;
  if (size != 0 && size != std::uint64_t{2} << 20U) {
    errno = EINVAL;
    throw_errno("make huge pages");
  }
  constexpr int advice = 25;  // MADV_COLLAPSE, which older C libraries do not name
  // EAGAIN says that a page was locked or being moved just then.
  for (int attempts = 16; ::madvise(range.data(), range.size(), advice) != 0; --attempts) {
    if ((errno != EAGAIN && errno != EINTR) || attempts == 1) throw_errno("make huge pages");
  }
}

void lock_pages(std::span<std::byte> range) {
  // The sanitizers turn mlock() into a call that does nothing.
  check(restarting([&] { return ::syscall(SYS_mlock, range.data(), range.size()); }), "lock memory");
}

std::optional<std::uint32_t> current_numa_node() noexcept {
  unsigned node = 0;
  return ::syscall(SYS_getcpu, nullptr, &node, nullptr) == 0 ? std::optional(node) : std::nullopt;
}

}  // namespace shmbroker::os
