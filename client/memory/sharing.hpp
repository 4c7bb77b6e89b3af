// Further references to a message. Each call uses blanks that the caller has had the pool take.
#pragma once

#include "client/memory/pool.hpp"

namespace shmbroker::detail {

/// Makes it read-only for good, here and wherever it is sent.
void freeze(const Message& message);

/// Freezes it, and returns a new ticket for the same buffer, which the pool's client holds.
/// It takes one blank, and one more unless the message is a reference already.
proto::Handle add_reference(Pool& pool, const Message& message, std::uint64_t address, proto::Extras extras);
std::size_t blanks_to_share(const Message& message, std::size_t references);

inline std::uint64_t address_of(const Message& message) {
  const proto::Control control = MessageAccess::fields(message).client->control();
  return proto::address_of(control.ticket(MessageAccess::handle(message).ticket));
}

}  // namespace shmbroker::detail
