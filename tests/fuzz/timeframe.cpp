// The notes that the processes of time frame building exchange, and the frames that consumers get.
#include <cstdlib>
#include <cstring>

#include "timeframe/wire.hpp"

using namespace shmbroker;
using namespace shmbroker::timeframe;
using namespace shmbroker::timeframe::detail;
using Bytes = std::span<const std::byte>;

namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

Message private_copy(Bytes bytes) {
  static Session session = Session::open(
      "fuzz", {.channel_config = {{"name=c,type=push,method=bind,address=inproc://fuzz,transport=zeromq"}}});
  Message message = session.allocate(bytes.size());
  std::ranges::copy(bytes, message.writable().begin());
  return message;
}

/// A note that is accepted names an author that exists, and encodes to the same bytes.
void check_note(const Settings& settings, Bytes bytes) {
  const std::optional<Note> note = decode(
      settings, bytes,
      {Kind::part, Kind::position, Kind::end, Kind::heartbeat, Kind::presence, Kind::report, Kind::id});
  if (!note) return;
  require(note->from < (note->kind <= Kind::end ? settings.senders : settings.builders).size());
  require(encoded_size(*note) == bytes.size());
  require(std::ranges::equal(encode(settings, *note, private_copy(bytes)).bytes(), bytes));
}

/// A frame that is accepted gives each of its pieces to exactly one sender.
void check_frame(Bytes header, std::size_t pieces) {
  std::vector<Message> parts;
  parts.push_back(private_copy(header));
  while (parts.size() <= pieces) parts.push_back(private_copy(Bytes()));
  try {
    const Frame frame(Message::join(parts));
    std::size_t seen = 0;
    for (std::size_t sender = 0; sender < frame.senders(); ++sender) seen += frame.part(sender).size();
    require(seen == pieces && frame.missing().size() <= frame.senders());
  } catch (const Error& error) {
    require(error.errc() == Errc::invalid_argument);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < 3) return 0;
  const Settings settings{.senders = std::vector<Member>(3), .builders = std::vector<Member>(2)};
  const Bytes rest = std::as_bytes(std::span(data, size)).subspan(3);
  // The input as it is, then as the values of a well-formed note, so that no run is spent on the magic
  // number.
  Note note{static_cast<Kind>(1 + data[0] % 8), data[1] % 4U, std::vector<std::uint64_t>(rest.size() / 8)};
  std::ranges::copy(rest.first(note.values.size() * 8),
                    std::as_writable_bytes(std::span(note.values)).begin());
  const Message well_formed =
      encode(settings, note, private_copy(std::vector<std::byte>(encoded_size(note))));
  for (const Bytes bytes : {rest, well_formed.bytes()}) {
    check_note(settings, bytes);
    check_frame(bytes, data[2] % 8U);
  }
  return 0;
}
