// Further references to a message, and the debts that they need.
#pragma once

#include "client/memory/pool.hpp"

namespace shmbroker::detail {

/// Which debts a new reference may need.
enum class Owing : std::uint8_t {
  nothing,  // the daemon knows no debts
  bundles,  // the reference is sent at once, so it is no piece; but a joined message is about to be shared
  all,      // the program gets it
};
inline Owing if_daemon_can(const Client& client, Owing owing) {
  return client.daemon_can(proto::Capability::debts) ? owing : Owing::nothing;
}

/// Makes it read-only for good, here and wherever it is sent.
inline void freeze(const Message& message) {
  MessageAccess::fields(message).writable = false;
  MessageAccess::fields(message).traits |= proto::frozen;
}

// These use blanks that the caller has had the pool take.

/// Freezes it, and makes its ticket a reference. It takes blanks_to_prepare() blanks.
void prepare_to_share(Pool& pool, const Message& message, Owing owing);
std::size_t blanks_to_prepare(const Message& message, Owing owing);
/// For a prepared message: a new ticket for the same buffer, which owes nothing. It takes one blank.
proto::Handle add_reference(Pool& pool, const Message& message, proto::Extras extras);
/// The same for the program, as a piece of the message's debt. `piece` is empty.
void add_piece(Pool& pool, const Message& message, proto::View view, Message& piece);

/// As Message::share, for a ticket of the pool's client.
Status share(Pool& pool, const Message& message, Deadline& deadline, Message& share);

}  // namespace shmbroker::detail
