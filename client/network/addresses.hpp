// From the addresses of a configuration to places on this machine. These throw proto::Refusal.
#pragma once

#include "client/network/channel_config.hpp"

namespace shmbroker::detail {

/// The field may list several with commas, each led by '@' to bind or by '+' or '>' to connect.
/// Host names are looked up.
std::vector<transports::Address> resolve_addresses(const SocketConfig& socket);

/// A channel's name that is the same for all who would meet at that address.
std::string meeting_name(const transports::Address& address);

}  // namespace shmbroker::detail
