// The fields of a socket, as text from either form of configuration.
#pragma once

#include "client/network/channel_config.hpp"

namespace shmbroker::detail {

std::string_view trimmed(std::string_view text);
/// Trimmed, and without empty ones.
std::vector<std::string_view> split_at(std::string_view text, std::string_view separators);

/// The keys that mean something in a socket. Its channel's apply to it too.
constexpr auto socket_keys =
    proto::spellings("type", "method", "address", "transport", "sndBufSize", "rcvBufSize", "sndKernelSize",
                     "rcvKernelSize", "sndTimeoutMs", "rcvTimeoutMs", "linger", "rateLogging", "autoBind",
                     "portRangeMin", "portRangeMax", "endMarker", "connectTimeout", "maxMessageSize", "link",
                     "wait", "lossy", "senders", "redeliver", "keepAlive");

// These throw proto::Refusal.
Transport to_transport(std::string_view value);
/// It does nothing for another key.
void set_field(SocketConfig& socket, std::string_view key, std::string_view value);
/// The value of numSockets.
std::size_t to_socket_count(std::string_view value);

}  // namespace shmbroker::detail
