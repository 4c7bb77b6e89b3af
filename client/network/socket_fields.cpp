#include "client/network/socket_fields.hpp"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>

#include "proto/config_text.hpp"
#include "proto/layout.hpp"
#include "proto/text.hpp"

namespace shmbroker::detail {
namespace {

using proto::quote;
using proto::refuse;
using proto::spellings;

/// FairMQ has these too.
constexpr auto lacking_types = spellings("dealer", "router", "xpub", "xsub");
constexpr auto their_stand_ins = spellings("req, or push or pair", "rep, or pull or pair", "pub", "sub");

std::string to_lower(std::string_view value) {
  std::string lower(value);
  std::ranges::transform(lower, lower.begin(),
                         [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
  return lower;
}

std::size_t choose(std::string_view value, std::span<const std::string_view> choices) {
  const auto found = std::ranges::find(choices, to_lower(value));
  if (found == choices.end())
    refuse(Errc::invalid_argument, quote(value.substr(0, 64)), " is unknown; ",
           proto::suggest(value, choices));
  return static_cast<std::size_t>(found - choices.begin());
}

bool to_flag(std::string_view value) { return choose(value, spellings("false", "true", "0", "1")) % 2 == 1; }

int to_number(std::string_view value, int least, int most) {
  double number = 0;  // tools write 1000.0 and 1e3
  const auto read = std::from_chars(value.data(), value.data() + value.size(), number);
  if (read.ec != std::errc{} || read.ptr != value.data() + value.size() || number != std::floor(number) ||
      number < least || number > most)
    refuse(Errc::invalid_argument, "it is ", quote(value.substr(0, 64)), "; give a whole number from ", least,
           " to ", most);
  return static_cast<int>(number);
}

std::uint64_t to_count(std::string_view value, int least, int most) {
  return static_cast<std::uint64_t>(to_number(value, least, most));
}

Timeout to_timeout(std::string_view value) {
  const int milliseconds = to_number(value, -1, INT_MAX);
  return milliseconds < 0 ? Timeout::never() : std::chrono::milliseconds(milliseconds);
}

std::chrono::seconds to_keep_alive(std::string_view value) {
  return std::chrono::ceil<std::chrono::seconds>(std::chrono::milliseconds(to_number(value, 0, 86'400'000)));
}

/// A value that is no number of seconds switches it off, since release 1.0.0 accepts any.
std::chrono::seconds to_interval(std::string_view value) {
  int seconds = 0;
  std::from_chars(value.data(), value.data() + value.size(), seconds);
  return std::chrono::seconds(std::max(seconds, 0));
}

/// 0 is FairMQ's "no limit".
std::uint64_t to_buffer(std::string_view value) {
  const std::uint64_t count = to_count(value, 0, INT_MAX);
  return count == 0 ? proto::max_capacity : std::min<std::uint64_t>(count, proto::max_capacity);
}

int to_kernel_buffer(std::string_view value) {
  return value == "-1" ? 0 : static_cast<int>(std::min<std::uint64_t>(proto::parse_size(value), INT_MAX));
}

transports::SocketType to_type(std::string_view value) {
  if (const auto* type = std::ranges::find(lacking_types, to_lower(value)); type != lacking_types.end()) {
    refuse(Errc::invalid_argument, "shmbroker has no ", *type, " sockets; use ",
           their_stand_ins.at(static_cast<std::size_t>(type - lacking_types.begin())));
  }
  return static_cast<transports::SocketType>(choose(value, socket_types));
}

/// Those that FairMQ has too.
void set_common_field(SocketConfig& socket, std::string_view key, std::string_view value) {
  if (key == "type") socket.type = to_type(value);
  if (key == "method") socket.binds = choose(value, spellings("connect", "bind")) == 1;
  if (key == "address") socket.address = value;
  if (key == "transport" && value != "default") {
    socket.transport = to_transport(value);
    socket.names_transport = true;
  }
  if (key == "sndBufSize") socket.send_buffer = to_buffer(value);
  if (key == "rcvBufSize") socket.receive_buffer = to_buffer(value);
  if (key == "sndKernelSize") socket.send_kernel_buffer = to_kernel_buffer(value);
  if (key == "rcvKernelSize") socket.receive_kernel_buffer = to_kernel_buffer(value);
  if (key == "sndTimeoutMs") socket.send_timeout = to_timeout(value);
  if (key == "rcvTimeoutMs") socket.receive_timeout = to_timeout(value);
  if (key == "linger") socket.linger = to_timeout(value);
  if (key == "rateLogging") socket.rate_logging = to_interval(value);
}

void set_own_field(SocketConfig& socket, std::string_view key, std::string_view value) {
  if (key == "connectTimeout") socket.connect_timeout = to_timeout(value);
  if (key == "keepAlive") socket.keep_alive = to_keep_alive(value);
  if (key == "maxMessageSize") socket.max_size = std::min(proto::parse_size(value), proto::max_session_size);
  if (key == "endMarker") socket.end_marker = to_flag(value);
  if (key == "link") socket.link = static_cast<Link>(choose(value, proto::names_of(Link{})));
  if (key == "wait") socket.wait = static_cast<Wait>(choose(value, spellings("spin", "block", "adaptive")));
  if (key == "lossy") socket.lossy = to_flag(value);
  if (key == "senders") socket.senders = to_count(value, 1, 1 << 30);
  if (key == "redeliver") socket.redeliver = to_count(value, 0, proto::max_redeliver);
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

std::vector<std::string_view> split_at(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of(separators), text.size());
    if (const std::string_view piece = trimmed(text.substr(0, end)); !piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

Transport to_transport(std::string_view value) {
  return static_cast<Transport>(choose(trimmed(value), proto::names_of(Transport{})));
}

std::size_t to_socket_count(std::string_view value) try {
  return value.empty() ? 0
                       : static_cast<std::size_t>(std::max(to_number(value, -1, proto::max_endpoints), 0));
} catch (const proto::Refusal& refusal) {
  refuse(refusal.errc(), "\"numSockets\": ", refusal.what());
}

void set_field(SocketConfig& socket, std::string_view key, std::string_view value) try {
  value = trimmed(value);
  if (value == "unspecified" || value.empty()) return;
  set_common_field(socket, key, value);
  set_own_field(socket, key, value);
} catch (const proto::Refusal& refusal) {
  refuse(refusal.errc(), quote(key.substr(0, 64)), ": ", refusal.what());
}

}  // namespace shmbroker::detail
