// What the hardware allows.
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "drivers/drivers.hpp"
#include "harness/loops.hpp"

namespace bench {
namespace {

class CacheLinePort {
 public:
  explicit CacheLinePort(const Setup& setup)
      : out_(&reinterpret_cast<Line*>(setup.shared.data())[setup.first() ? 0 : 1]),
        in_(&reinterpret_cast<Line*>(setup.shared.data())[setup.first() ? 1 : 0]) {}

  void send(std::uint64_t number) { out_->number.store(number, std::memory_order_release); }

  std::uint64_t receive() {
    std::uint64_t number = seen_;
    while (number == seen_) number = in_->number.load(std::memory_order_acquire);
    return seen_ = number;
  }

 private:
  struct alignas(128) Line {
    std::atomic<std::uint64_t> number;
  };
  Line* out_;
  Line* in_;
  std::uint64_t seen_ = 0;
};

class FutexPort {
 public:
  explicit FutexPort(const Setup& setup)
      : out_(&reinterpret_cast<Line*>(setup.shared.data())[setup.first() ? 0 : 1]),
        in_(&reinterpret_cast<Line*>(setup.shared.data())[setup.first() ? 1 : 0]) {}

  void send(std::uint64_t number) {
    out_->numbers.at(sent_ % Line::slots) = number;
    out_->count.store(++sent_);
    ::syscall(SYS_futex, &out_->count, FUTEX_WAKE, 1);
    while (sent_ - out_->taken.load() >= Line::slots) std::this_thread::yield();
  }

  std::uint64_t receive() {
    while (in_->count.load() == taken_) ::syscall(SYS_futex, &in_->count, FUTEX_WAIT, taken_, nullptr);
    const std::uint64_t number = in_->numbers.at(taken_ % Line::slots);
    in_->taken.store(++taken_, std::memory_order_release);
    return number;
  }

 private:
  struct alignas(128) Line {
    static constexpr std::uint32_t slots = 4;
    std::atomic<std::uint32_t> count;
    std::atomic<std::uint32_t> taken;
    std::array<std::uint64_t, slots> numbers;
  };
  Line* out_;
  Line* in_;
  std::uint32_t sent_ = 0;
  std::uint32_t taken_ = 0;
};

class RingPort {
 public:
  explicit RingPort(const Setup& setup) : ring_(reinterpret_cast<Ring*>(setup.shared.data())) {}

  void send(std::uint64_t number) {
    while (own_ - other_ == slots) other_ = ring_->tail.load(std::memory_order_acquire);
    ring_->slot.at(own_ % slots).number = number;
    ring_->head.store(++own_, std::memory_order_release);
  }

  std::uint64_t receive() {
    while (own_ == other_) other_ = ring_->head.load(std::memory_order_acquire);
    const std::uint64_t number = ring_->slot.at(own_ % slots).number;
    ring_->tail.store(++own_, std::memory_order_release);
    return number;
  }

 private:
  static constexpr std::uint64_t slots = 1024;
  struct alignas(64) Slot {
    std::uint64_t number;
  };
  struct Ring {
    alignas(128) std::atomic<std::uint64_t> head;
    alignas(128) std::atomic<std::uint64_t> tail;
    alignas(128) std::array<Slot, slots> slot;
  };
  Ring* ring_;
  std::uint64_t own_ = 0;
  std::uint64_t other_ = 0;
};

}  // namespace

Driver cache_line() { return drive<CacheLinePort>(); }
Driver futex() { return drive<FutexPort>(); }
Driver bare_ring() { return drive<RingPort>(); }

}  // namespace bench
