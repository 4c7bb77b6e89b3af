#include "os/futex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "os/timespec.hpp"

namespace shmbroker::os {

void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected, std::uint32_t bits,
                Clock::time_point deadline) noexcept {
  const timespec until = to_timespec(deadline.time_since_epoch());  // steady_clock is CLOCK_MONOTONIC
  ::syscall(SYS_futex, &word, FUTEX_WAIT_BITSET, expected, &until, nullptr, bits);
}

void futex_wake(const std::atomic<std::uint32_t>& word, std::uint32_t bits) noexcept {
  ::syscall(SYS_futex, &word, FUTEX_WAKE_BITSET, INT_MAX, nullptr, nullptr, bits);
}

void futex_ring(std::atomic<std::uint32_t>& word, std::uint32_t bits) noexcept {
  word.fetch_add(1);
  futex_wake(word, bits);
}

}  // namespace shmbroker::os
