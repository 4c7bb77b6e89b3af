#pragma once

#include <nlohmann/json.hpp>

#include <shmbroker/node.hpp>

namespace shmctl {

using Json = nlohmann::ordered_json;

/// What `list` prints of a session, and `show` starts with.
inline Json to_json(const shmbroker::SessionSummary& session) {
  return {{"name", session.name},
          {"uid", session.uid},
          {"size_bytes", session.size_bytes},
          {"used_bytes", session.used_bytes},
          {"client_count", session.client_count},
          {"live_messages", session.live_messages},
          {"committed_bytes", session.committed_bytes},
          {"free_bytes", session.free_bytes},
          {"largest_free_bytes", session.largest_free_bytes},
          {"lost_messages", session.lost_messages},
          {"discarded_messages", session.discarded_messages},
          {"persistent", session.is_persistent}};
}

}  // namespace shmctl
