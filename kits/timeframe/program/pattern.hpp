// Made-up parts, each byte of which follows from the frame, the sender and the position.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

namespace shmtimeframe {

inline std::uint64_t pattern_word(std::uint64_t id, std::size_t sender, std::size_t at) {
  return (id + 1) * 0xd1342543de82ef95U + sender * 0x2545f4914f6cdd1dU + at * 0x9e3779b97f4a7c15U;
}

inline void fill_pattern(std::span<std::byte> bytes, std::uint64_t id, std::size_t sender) {
  std::size_t at = 0;
  for (; at + 8 <= bytes.size(); at += 8) {
    const std::uint64_t word = pattern_word(id, sender, at);
    std::memcpy(&bytes[at], &word, 8);
  }
  for (; at < bytes.size(); ++at) bytes[at] = static_cast<std::byte>(pattern_word(id, sender, at) >> 56U);
}

inline bool has_pattern(std::span<const std::byte> bytes, std::uint64_t id, std::size_t sender) {
  std::uint64_t differences = 0;
  std::size_t at = 0;
  for (; at + 8 <= bytes.size(); at += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[at], 8);
    differences |= word ^ pattern_word(id, sender, at);
  }
  for (; at < bytes.size(); ++at)
    differences |= std::to_integer<std::uint64_t>(bytes[at]) ^ pattern_word(id, sender, at) >> 56U;
  return differences == 0;
}

}  // namespace shmtimeframe
