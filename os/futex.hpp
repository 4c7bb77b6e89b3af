// Futexes between processes. A sleeper names the bits it answers to, so that threads can share one word.
#pragma once

#include <atomic>
#include <cstdint>

#include "os/fd.hpp"

namespace shmbroker::os {

constexpr std::uint32_t every_bit = 0xffffffff;

/// Sleeps while `word` is `expected`, until a wake that shares a bit, a signal or the deadline.
void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected, std::uint32_t bits,
                Clock::time_point deadline) noexcept;

/// Wakes the sleepers on `word` that share a bit. The caller has changed it. Async-signal-safe.
void futex_wake(const std::atomic<std::uint32_t>& word, std::uint32_t bits) noexcept;
/// Changes `word` and wakes them.
void futex_ring(std::atomic<std::uint32_t>& word, std::uint32_t bits) noexcept;

}  // namespace shmbroker::os
