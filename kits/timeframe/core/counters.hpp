#pragma once

#include <array>
#include <atomic>

#include <shmbroker/timeframe.hpp>

namespace shmbroker::timeframe::detail {

/// Any thread may read them.
class Counters {
 public:
  std::atomic<std::uint64_t>& operator[](Count which) { return values_.at(static_cast<std::size_t>(which)); }

  [[nodiscard]] std::uint64_t read(Count which) const {
    const auto index = static_cast<std::size_t>(which);
    return index < values_.size() ? values_.at(index).load() : 0;
  }

  void note_bytes(std::uint64_t bytes) {
    if (bytes > read(Count::peak_bytes)) (*this)[Count::peak_bytes] = bytes;
  }

 private:
  std::array<std::atomic<std::uint64_t>, static_cast<std::size_t>(Count::parts_undelivered) + 1> values_{};
};

}  // namespace shmbroker::timeframe::detail
