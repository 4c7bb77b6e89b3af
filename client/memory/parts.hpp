// Joining tickets into a multipart message, and taking one apart.
#pragma once

#include "client/memory/pool.hpp"

namespace shmbroker::detail {

/// Whether a message can be a part of a head of that client. The pieces of a debt stay with one client.
inline bool can_join_in(const Client& client, const Message& part) {
  return MessageAccess::is_in(part, client) &&
         (MessageAccess::fields(part).client == &client || !MessageAccess::has(part, indebted | returnable));
}

/// As Message::join, for two or more parts that can be joined in the pool's client. `whole` is empty.
Status join(Pool& pool, std::span<Message> parts, Deadline& deadline, Message& whole);

/// As Message::split, for a head of the endpoint's client. It does not wait.
void split_head(Endpoint& endpoint, Message& whole, std::span<Message> parts);

}  // namespace shmbroker::detail
