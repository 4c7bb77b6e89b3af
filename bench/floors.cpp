// What the hardware allows.
#include <array>
#include <atomic>

#include "drivers.hpp"

namespace bench {
namespace {

class CacheLinePort {
 public:
  explicit CacheLinePort(const Setup& setup)
      : out_(&reinterpret_cast<Line*>(setup.shared.data())[setup.first ? 0 : 1]),
        in_(&reinterpret_cast<Line*>(setup.shared.data())[setup.first ? 1 : 0]) {}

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

double cache_line(Setup setup) { return drive<CacheLinePort>(setup); }
double bare_ring(Setup setup) { return drive<RingPort>(setup); }

}  // namespace bench
