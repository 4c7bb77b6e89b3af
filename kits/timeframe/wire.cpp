#include "timeframe/wire.hpp"

#include <endian.h>

#include <algorithm>
#include <cstring>

namespace shmbroker::timeframe::detail {
namespace {

constexpr std::uint64_t magic = 0x73686d7466010000;  // "shmtf", version 1, and the kind in the last byte
constexpr std::size_t head_words = 3;
constexpr std::size_t word_size = sizeof(std::uint64_t);

std::uint64_t shape_of(const Settings& settings) {
  return std::uint64_t{settings.senders.size()} << 32U | settings.builders.size();
}

std::uint64_t word_at(std::span<const std::byte> bytes, std::size_t index) {
  std::uint64_t word = 0;
  std::memcpy(&word, &bytes[index * word_size], word_size);
  return le64toh(word);
}

std::optional<Note> read_note(std::span<const std::byte> bytes, std::initializer_list<Kind> kinds) {
  const std::size_t words = bytes.size() / word_size;
  if (words < head_words || words > head_words + 2 + most_pieces || bytes.size() % word_size != 0)
    return std::nullopt;
  const auto* kind = std::ranges::find(kinds, word_at(bytes, 0),
                                       [](Kind one) { return magic | static_cast<std::uint64_t>(one); });
  if (kind == kinds.end()) return std::nullopt;
  Note note{*kind, word_at(bytes, 2)};
  for (std::size_t index = head_words; index < words; ++index) note.values.push_back(word_at(bytes, index));
  constexpr std::array<std::size_t, 8> least_values{1, 2, 0, 7, 2, 2, 1, 2};
  if (note.values.size() < least_values.at(static_cast<std::size_t>(*kind) - 1)) return std::nullopt;
  return note;
}

}  // namespace

std::size_t encoded_size(const Note& note) { return (head_words + note.values.size()) * word_size; }

Message encode(const Settings& settings, const Note& note, Message message) {
  std::byte* next = message.writable().data();
  const auto put = [&](std::uint64_t word) {
    word = htole64(word);
    next = std::ranges::copy(std::as_bytes(std::span(&word, 1)), next).out;
  };
  put(magic | static_cast<std::uint64_t>(note.kind));
  put(shape_of(settings));
  put(note.from);
  std::ranges::for_each(note.values, put);
  return message;
}

std::optional<Note> decode(const Settings& settings, std::span<const std::byte> bytes,
                           std::initializer_list<Kind> kinds) {
  std::optional<Note> note = read_note(bytes, kinds);
  if (!note || word_at(bytes, 1) != shape_of(settings)) return std::nullopt;
  const std::size_t authors = (note->kind <= Kind::end ? settings.senders : settings.builders).size();
  return note->from < authors ? note : std::nullopt;
}

std::optional<Note> decode_frame(std::span<const std::byte> bytes) { return read_note(bytes, {Kind::frame}); }

Result<Message> receive_from_peers(Receiver& in, Duration timeout,
                                   const std::function<void(std::string_view)>& refuse) {
  try {
    return in.try_receive(timeout);
  } catch (const Error& error) {
    constexpr std::array of_one_peer{Errc::limit_exceeded, Errc::too_large, Errc::protocol_error,
                                     Errc::conflict};
    if (std::ranges::count(of_one_peer, error.errc()) == 0) throw;
    refuse(error.what());
    return Status::timeout;
  }
}

std::string channel_text(std::string_view name, std::string_view type, bool binds,
                         std::span<const Member> places, std::string_view fields) {
  std::string text = "name=" + std::string(name) + ",type=" + std::string(type) +
                     (binds ? ",method=bind," : ",method=connect,") + "connectTimeout=-1," +
                     std::string(fields);
  if (fields.find("linger") == std::string_view::npos) text += ",linger=0";
  for (const Member& place : places) text += ",address=" + place.address;
  return text;
}

std::string parts_channel_text(const Settings& settings, bool binds, std::span<const Member> places) {
  // The kit's own buffers are the ones that are bounded in bytes, so the transport's stay short. That of ofi
  // is for all peers together, and has a bound in bytes of its own.
  return channel_text(parts_channel, binds ? "pull" : "push", binds, places,
                      "transport=" + settings.transport +
                          ",sndBufSize=4,rcvBufSize=" + (settings.transport == "ofi" ? "256" : "4") +
                          ",maxMessageSize=" + std::to_string(settings.max_part_size + 64));
}

void Log::tell(std::string_view line) const {
  if (notice_) notice_(line);
}

void Log::complain(std::string_view line) {
  const Time now = Clock::now();
  if (now < quiet_until_) {
    ++left_out_;
    return;
  }
  quiet_until_ = now + 1s;
  const std::uint64_t count = std::exchange(left_out_, 0);
  tell(std::string(line) + (count == 0 ? "" : " (and " + std::to_string(count) + " more lines)"));
}

}  // namespace shmbroker::timeframe::detail
