#pragma once

#include <string>

#include "client/member/endpoint.hpp"

namespace shmbroker::detail {

/// The daemon's reason for not granting that Want, with the figures and the remedy. Empty for 0.
std::string describe_shortage(const Endpoint& endpoint, std::uint64_t want);

}  // namespace shmbroker::detail
