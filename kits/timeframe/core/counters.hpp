#pragma once

#include <array>
#include <atomic>

#include <shmbroker/timeframe.hpp>

namespace shmbroker::timeframe::detail {

/// Any thread may read them.
class Counters {
 public:
  std::atomic<std::uint64_t>& operator[](Counter which) {
    return values_.at(static_cast<std::size_t>(which));
  }

  [[nodiscard]] std::uint64_t read(Counter which) const {
    const auto index = static_cast<std::size_t>(which);
    return index < values_.size() ? values_.at(index).load() : 0;
  }

  void note_bytes(std::uint64_t bytes) {
    if (bytes > read(Counter::peak_bytes)) (*this)[Counter::peak_bytes] = bytes;
  }

 private:
  std::array<std::atomic<std::uint64_t>, static_cast<std::size_t>(Counter::frames_dropped) + 1> values_{};
};

}  // namespace shmbroker::timeframe::detail
