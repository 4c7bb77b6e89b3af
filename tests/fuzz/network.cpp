// What a peer may send over zeromq or nanomsg: end markers, and the packing of several parts into one
// message.
#include <cstdlib>

#include <shmbroker/shmbroker.hpp>

#include "client/memory/local.hpp"
#include "client/network/nanomsg/packing.hpp"
#include "client/network/network_ends.hpp"

using namespace shmbroker;
using namespace std::chrono_literals;
using Bytes = std::span<const std::byte>;

namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

Message message_of(std::string_view magic, Bytes rest) {
  Message message = detail::Local::allocate(magic.size() + rest.size());
  std::ranges::copy(rest, std::ranges::copy(std::as_bytes(std::span(magic)), message.writable().begin()).out);
  return message;
}

SessionOptions options_with(bool end_marker) {
  const std::string common = ",transport=zeromq,address=inproc://fuzz,linger=0";
  return {.channel_config = {
              {"name=out,type=push,method=bind" + common,
               "name=in,type=pull,method=connect" + common + (end_marker ? ",endMarker=true" : "")}}};
}

/// Anything is refused, or unpacks into parts that pack into the same bytes.
void check_packing(const Message& sent) {
  static const SessionOptions options = options_with(false);
  static detail::Membership host("fuzz", {options, sizeof options});
  Message parts;
  try {
    parts = transports::unpack(message_of("", sent.bytes()), 512, host);
  } catch (const Error& error) {
    return require(error.errc() == Errc::protocol_error || error.errc() == Errc::limit_exceeded);
  }
  const bool was_packed = transports::looks_packed(sent.bytes());
  if (was_packed && !transports::needs_packing(parts)) {  // we would not have packed it, but a peer may
    return require(
        std::ranges::equal(parts.bytes(), sent.bytes().subspan(transports::packing_magic.size() + 16)));
  }
  std::vector<std::byte> again(transports::packed_size(parts));
  transports::pack(parts, again);
  require(std::ranges::equal(again, sent.bytes()));
}

/// A receiver that expects markers gives a payload unchanged, an escaped one without its escape, and a marker
/// never.
void check_markers(const Message& sent) {
  static Session session = Session::open("fuzz", options_with(true));
  static Sender out = session.sender("out");
  static Receiver in = session.receiver("in");
  const Bytes bytes = sent.bytes();
  const Bytes magic = std::as_bytes(std::span(detail::marker_magic));
  const bool is_marked = bytes.size() > magic.size() && std::ranges::equal(bytes.first(magic.size()), magic);
  out.send(message_of("", bytes));
  if (is_marked && static_cast<detail::Marker>(bytes[magic.size()]) != detail::Marker::escaped)
    return require(!in.try_receive(0s));
  Result<Message> got = in.receive();
  while (!got) got = in.receive();  // the end of the stream that an earlier input marked
  require(std::ranges::equal(got->bytes(), bytes.subspan(is_marked ? magic.size() + 1 : 0)));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const Bytes input = std::as_bytes(std::span(data, size));
  // With each magic number in front too, so that no run is spent on guessing them.
  for (const std::string_view magic : {std::string_view(), transports::packing_magic, detail::marker_magic}) {
    const Message sent = message_of(magic, input);
    check_packing(sent);
    check_markers(sent);
  }
  return 0;
}
