// Payloads that carry a number, and whose every word can be checked against it.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>

#include <shmbroker/shmbroker.hpp>

namespace testing {

/// The size is 8 or more.
inline shmbroker::Message numbered(shmbroker::Message message, std::uint64_t number) {
  const auto bytes = message.writable();
  for (std::size_t at = 0; at + 8 <= bytes.size(); at += 8) {
    const std::uint64_t word = number + at * bytes.size() * 0x9e3779b97f4a7c15U;
    std::memcpy(&bytes[at], &word, 8);
  }
  return message;
}

inline std::uint64_t number_in(std::span<const std::byte> bytes) {
  if (bytes.size() < 8) throw std::runtime_error("the message has no number");
  std::uint64_t number = 0;
  std::memcpy(&number, bytes.data(), 8);
  for (std::size_t at = 8; at + 8 <= bytes.size(); at += 8) {
    const std::uint64_t word = number + at * bytes.size() * 0x9e3779b97f4a7c15U;
    if (std::memcmp(&bytes[at], &word, 8) != 0) throw std::runtime_error("the payload is damaged");
  }
  return number;
}

/// That of the first part, after a check of every part.
inline std::uint64_t number_of(const shmbroker::Message& message) {
  for (const auto part : message.parts()) number_in(part);
  return number_in(message.bytes());
}

inline void send_numbers(shmbroker::Sender& out, std::uint64_t first, std::uint64_t count,
                         std::size_t size = 64) {
  for (std::uint64_t number = first; number < first + count; ++number)
    out.send(numbered(out.allocate(size), number));
}

}  // namespace testing
