// The part of the MCAP format that recordings use. docs/recording.md says what the records hold.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace shmctl::mcap {

static_assert(std::endian::native == std::endian::little, "numbers are written as they are in memory");

constexpr std::string_view magic = "\x89MCAP0\r\n";

enum class Op : std::uint8_t {
  header = 0x01,
  footer = 0x02,
  channel = 0x04,
  message = 0x05,
  chunk = 0x06,
  statistics = 0x0b,
  metadata = 0x0c,
  metadata_index = 0x0d,
  data_end = 0x0f,
};
inline constexpr std::array every_op{Op::header,     Op::footer,   Op::channel,        Op::message, Op::chunk,
                                     Op::statistics, Op::metadata, Op::metadata_index, Op::data_end};

// In bytes. Each record starts with its Op and its length.
constexpr std::uint64_t record_prefix = 9;
constexpr std::uint64_t message_fields = 22;
constexpr std::uint64_t chunk_fields = 40;  // with no compression

/// One channel of ours has an MCAP channel for each of these that it has carried.
enum class Content : std::uint8_t { bytes, parts, mark };
constexpr std::string_view parts_encoding = "shmbroker.parts";
constexpr std::string_view mark_encoding = "shmbroker.mark";
constexpr std::string_view marks_suffix = "/marks";
/// The metadata record that says, by channel, how many messages the recorder has missed so far.
constexpr std::string_view missed_name = "shmbroker.missed";

using Notes = std::map<std::string, std::string>;

struct Channel {
  std::string name;
  Notes notes;
};

// The keys of a channel's notes.
constexpr const char* pattern_key = "shmbroker.pattern";
constexpr const char* type_key = "shmbroker.type";
constexpr const char* retain_key = "shmbroker.retain";
constexpr const char* senders_key = "shmbroker.senders";

}  // namespace shmctl::mcap
