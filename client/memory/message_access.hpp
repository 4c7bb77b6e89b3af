#pragma once

#include <shmbroker/message.hpp>

#include "client/channel/endpoint.hpp"

namespace shmbroker::detail {

/// The SDK's access to the inside of a Message.
struct MessageAccess {
  static Message::Fields& fields(Message& message) { return message.fields_; }

  /// `message` is empty, and the endpoint's client holds the ticket.
  static void fill(Message& message, Endpoint& endpoint, proto::Handle handle, std::span<std::byte> bytes,
                   std::uint16_t redeliveries, bool writable) {
    endpoint.take_reference();
    message.fields_ = {bytes.data(), bytes.size(), &endpoint.client(), handle.pack(), fork_count,
                       redeliveries, writable};
  }
};

}  // namespace shmbroker::detail
