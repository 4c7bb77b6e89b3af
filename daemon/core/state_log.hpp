// A map from keys to bytes that survives its process being killed at any instruction.
//
//   0     magic and format version
//   8     the commit word: which half is current (top bit), and how many of its bytes are valid
//   4096  two halves, each a run of {u64 key, u32 size, bytes}; size 0 erases the key
//
// A transaction appends past the valid bytes, then writes the commit word. When the current half is mostly
// stale, the live values move to the other, again by one write of that word.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <stdexcept>
#include <vector>

#include "core/extent_set.hpp"

namespace shmbroker::core {

/// State that this release must not touch.
class UnknownState : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class StateLog {
 public:
  using Bytes = std::span<const std::uint8_t>;
  struct Change {
    std::uint64_t key = 0;
    std::vector<std::uint8_t> value{};  // empty to erase
  };

  /// `memory` is zero or holds a log. `discard` is told of ranges that no longer matter.
  StateLog(std::span<std::byte> memory, std::function<void(Extent)> discard);

  void commit(std::span<const Change> changes);
  [[nodiscard]] const std::map<std::uint64_t, Bytes>& values() const { return values_; }

 private:
  [[nodiscard]] std::span<std::uint8_t> half(bool second) const;
  void append(std::uint64_t key, Bytes value);
  void index(std::uint64_t key, Bytes value);
  void publish();
  void compact();

  std::span<std::byte> memory_;
  std::function<void(Extent)> discard_;
  std::map<std::uint64_t, Bytes> values_;
  bool second_ = false;
  std::uint64_t used_ = 0;
  std::uint64_t live_ = 0;
};

}  // namespace shmbroker::core
