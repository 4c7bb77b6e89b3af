// Hints to the processor.
#pragma once

#include <cstddef>

namespace shmbroker::detail {

inline void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

inline void prefetch_for_write(const void* address) {
#if defined(__x86_64__)
  // The builtin needs -mprfchw. Processors without the instruction take it as a no-op.
  asm("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Writes a byte over itself, in memory that nobody else may touch now. On AMD processors, a line that its
/// reader leaves clean comes back to its writer as a shared one, which no prefetch makes writable.
inline void dirty_line(std::byte* line) {
  volatile std::byte* byte = line;
  *byte = *byte;
}

/// A larger message may lie on pages that this process never reads.
constexpr std::size_t most_dirtied = 256;
inline void dirty_lines(std::byte* data, std::size_t size) {
  for (std::size_t offset = 0; offset < size; offset += 64) dirty_line(data + offset);
}

}  // namespace shmbroker::detail
