// Payloads that carry a number, and whose every word can be checked against it.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>

#include <shmbroker/shmbroker.hpp>

namespace testing {

/// In place of memcpy and memcmp, which a sanitizer would make a slow call for each word.
using PayloadWord [[gnu::aligned(1), gnu::may_alias]] = std::uint64_t;

/// The size is 8 or more.
inline shmbroker::Message numbered(shmbroker::Message message, std::uint64_t number) {
  const std::size_t size = message.size();
  auto* words = reinterpret_cast<PayloadWord*>(message.writable().data());
  for (std::size_t at = 0; at + 8 <= size; at += 8) words[at / 8] = number + at * size * 0x9e3779b97f4a7c15U;
  return message;
}

inline std::uint64_t number_in(std::span<const std::byte> bytes) {
  const std::size_t size = bytes.size();
  if (size < 8) throw std::runtime_error("the message has no number");
  const auto* words = reinterpret_cast<const PayloadWord*>(bytes.data());
  for (std::size_t at = 8; at + 8 <= size; at += 8) {
    if (words[at / 8] != words[0] + at * size * 0x9e3779b97f4a7c15U)
      throw std::runtime_error("the payload is damaged");
  }
  return words[0];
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
