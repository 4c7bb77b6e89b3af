// The kit's messages. Each starts with a note of little-endian 64-bit words: a magic number that holds the
// kind and the protocol's version, the numbers of senders and builders, the index of its author, and the
// values.
//
//   part       id                          sender to builder; the payload follows as further pieces
//   position   term, position              sender to builder
//   end                                    sender to builder
//   heartbeat  term, asks, first, until,   builder to sender
//              the Window's three fields
//   presence   is busy, takes frames       builder to sampler
//   report     id, is whole, intervals...  builder to sampler
//   id         id                          sampler to sender
//   frame      id, pieces of each sender   builder to consumer; the pieces follow
#pragma once

#include <initializer_list>

#include <shmbroker/shmbroker.hpp>

#include "timeframe/core/settings.hpp"

namespace shmbroker::timeframe::detail {

enum class Kind : std::uint8_t { part = 1, position, end, heartbeat, presence, report, id, frame };

struct Note {
  Kind kind;
  std::size_t from;
  std::vector<std::uint64_t> values{};
};

[[nodiscard]] std::size_t encoded_size(const Note& note);
/// Into a message of encoded_size().
Message encode(const Settings& settings, const Note& note, Message message);
inline Message encode(const Settings& settings, const Note& note, Session& session) {
  return encode(settings, note, session.allocate(encoded_size(note)));
}

/// Empty unless it is of one of these kinds, of this topology, and has the values of its kind.
std::optional<Note> decode(const Settings& settings, std::span<const std::byte> bytes,
                           std::initializer_list<Kind> kinds);
/// For a consumer, who has no topology.
std::optional<Note> decode_frame(std::span<const std::byte> bytes);

/// Any message that a peer sent, but an error that only one bad peer caused goes to `refuse`.
Result<Message> receive_from_peers(Receiver& in, Duration timeout,
                                   const std::function<void(std::string_view cause)>& refuse);

/// The configuration of one of the kit's channels, which never gives up on a peer or waits when it closes.
std::string channel_text(std::string_view name, std::string_view type, bool binds,
                         std::span<const Member> places, std::string_view fields);
/// The same for the channel that carries parts.
std::string parts_channel_text(const Settings& settings, bool binds, std::span<const Member> places);

constexpr std::string_view parts_channel = "timeframe.parts";
constexpr std::string_view heartbeats_channel = "timeframe.heartbeats";
constexpr std::string_view reports_channel = "timeframe.reports";
constexpr std::string_view ids_channel = "timeframe.ids";

/// Tells the user's log. A complaint, which a peer can cause at any rate, goes out once a second at most.
class Log {
 public:
  explicit Log(LogNotice notice) : notice_(std::move(notice)) {}

  void tell(std::string_view line) const;
  void complain(std::string_view line);

 private:
  LogNotice notice_;
  Time quiet_until_{};
  std::uint64_t left_out_ = 0;
};

constexpr std::string_view foreign_message =
    "discarded a message that is not of this topology; give every process the same file";

template <class Impl>
Impl& usable(const std::unique_ptr<Impl>& impl) {
  if (!impl) throw Error(Errc::closed, "the object was moved from");
  return *impl;
}

}  // namespace shmbroker::timeframe::detail
