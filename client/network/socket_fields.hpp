// The fields of a socket, as text from either form of configuration.
#pragma once

#include "client/network/channel_config.hpp"

namespace shmbroker::detail {

std::string_view trimmed(std::string_view text);
/// Trimmed, and without empty ones.
std::vector<std::string_view> split_at(std::string_view text, std::string_view separators);

// These throw proto::Refusal.
Transport to_transport(std::string_view value);
void set_field(SocketConfig& socket, std::string_view key, std::string_view value);

}  // namespace shmbroker::detail
