// Where a turn has to look. Clients flag the records that they change, so a turn costs what has happened, not
// what the session holds. The records of a library that sets no flags are looked at in every turn.
#pragma once

#include <set>

#include "core/context.hpp"

namespace shmbroker::core {

/// Records that may have changed. They need not exist.
struct News {
  std::set<EndpointId> endpoints;
  std::set<LinkId> links;
};

class Attention {
 public:
  explicit Attention(const Context& context);

  void note_client(ClientId id);
  void forget_client(ClientId id) { unflagging_.erase(id); }
  /// The next news are of everything, in case a client was stopped between a write and its flag.
  void widen() { is_wide_ = true; }

  News take();

 private:
  const Context& context_;
  std::set<ClientId> unflagging_;
  bool is_wide_ = true;
};

}  // namespace shmbroker::core
