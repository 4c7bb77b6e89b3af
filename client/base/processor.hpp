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

}  // namespace shmbroker::detail
