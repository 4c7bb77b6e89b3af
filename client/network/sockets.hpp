#pragma once

#include "client/network/membership.hpp"

namespace shmbroker::detail {

/// Loads the transport's plugin if need be. Throws Error with no subject, or std::system_error.
std::shared_ptr<transports::Socket> open_socket(Membership& session, Transport transport,
                                                const transports::SocketSettings& settings);

transports::Socket* open_zeromq_socket(const transports::SocketSettings& settings, transports::Host& host);

}  // namespace shmbroker::detail
