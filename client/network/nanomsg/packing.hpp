// nanomsg has no parts. A message of one travels as it is. Several are packed into one: a magic number, then
// their count and their sizes as little-endian u64, then their bytes. So is one that starts with that number.
#pragma once

#include <endian.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "client/network/socket.hpp"

namespace shmbroker::transports {

constexpr std::string_view packing_magic = "\x89shmbroker\r\n\x1a\x9e\xd7\x02";
constexpr std::size_t most_parts = 65536;
constexpr std::size_t most_packing_bytes = 64 + 8 * most_parts;

inline bool looks_packed(std::span<const std::byte> bytes) {
  return bytes.size() >= packing_magic.size() &&
         std::memcmp(bytes.data(), packing_magic.data(), packing_magic.size()) == 0;
}

inline bool needs_packing(const Message& message) {
  return message.part_count() > 1 || looks_packed(message.bytes());
}

inline std::size_t packed_size(const Message& message) {
  std::size_t size = needs_packing(message) ? packing_magic.size() + 8 * (1 + message.part_count()) : 0;
  for (const auto part : message.parts()) size += part.size();
  return size;
}

inline void pack(const Message& message, std::span<std::byte> out) {
  const auto put = [&](std::span<const std::byte> bytes) {
    std::ranges::copy(bytes, out.begin());
    out = out.subspan(bytes.size());
  };
  const auto put_number = [&](std::uint64_t number) {
    put(std::as_bytes(std::span<const std::uint64_t>(std::array{htole64(number)})));
  };
  if (needs_packing(message)) {
    put(std::as_bytes(std::span(packing_magic)));
    put_number(message.part_count());
    for (const auto part : message.parts()) put_number(part.size());
  }
  for (const auto part : message.parts()) put(part);
}

/// The parts stay where they lie, and keep the whole between them.
inline Message unpack(Message whole, std::uint64_t max_size, Host& host) {
  const std::span<const std::byte> bytes = whole.bytes();
  if (!looks_packed(bytes)) {
    if (bytes.size() > max_size + 64) refuse_oversized(bytes.size(), max_size);
    return whole;
  }
  const auto require = [](bool holds) {
    if (!holds)
      throw Error(Errc::protocol_error,
                  "a peer sent a multipart message that is malformed, which was dropped; see who else uses "
                  "that address");
  };
  const auto number_at = [&](std::size_t index) {
    std::uint64_t number = 0;
    require(packing_magic.size() + 8 * (index + 1) <= bytes.size());
    std::memcpy(&number, &bytes[packing_magic.size() + 8 * index], 8);
    return le64toh(number);
  };
  const std::uint64_t count = number_at(0);
  require(count >= 1 && count <= most_parts);
  number_at(count);
  std::span<const std::byte> rest = bytes.subspan(packing_magic.size() + 8 * (count + 1));
  if (rest.size() > max_size + 64) refuse_oversized(rest.size(), max_size);

  using Holder = std::shared_ptr<Message>;
  const bool writable = whole.is_writable();
  const Holder holder = std::make_shared<Message>(std::move(whole));
  std::vector<Message> parts(count);
  for (std::size_t index = 0; index < count; ++index) {
    const std::uint64_t size = number_at(index + 1);
    require(size <= rest.size());
    parts[index] = host.wrap({const_cast<std::byte*>(rest.data()), size}, writable, new Holder(holder),
                             [](void* held) { delete static_cast<Holder*>(held); });
    rest = rest.subspan(size);
  }
  require(rest.empty());
  return Message::join(parts);
}

}  // namespace shmbroker::transports
