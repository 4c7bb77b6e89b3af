// What the simulated card writes: pages in which every word can be checked against the first.
#pragma once

#include <cstdint>
#include <span>

namespace readout {

constexpr std::size_t page_size = 256 << 10;

inline std::uint64_t word_at(std::uint64_t page, std::size_t index) {
  return page + index * 0x9e3779b97f4a7c15U;
}

inline void fill(std::span<std::byte> bytes, std::uint64_t page) {
  auto* words = reinterpret_cast<std::uint64_t*>(bytes.data());
  for (std::size_t index = 0; index < bytes.size() / 8; ++index) words[index] = word_at(page, index);
}

inline bool is_intact(std::span<const std::byte> bytes) {
  const auto* words = reinterpret_cast<const std::uint64_t*>(bytes.data());
  std::uint64_t difference = 0;
  for (std::size_t index = 0; index < bytes.size() / 8; ++index)
    difference |= words[index] ^ word_at(words[0], index);
  return difference == 0 && bytes.size() == page_size;
}

}  // namespace readout
