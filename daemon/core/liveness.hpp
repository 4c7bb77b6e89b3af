// Asks the kernel which clients are dead, and puts them into Context::dead.
//
// Each question costs the kernel a walk through the locks of all clients. A death closes the client's
// connection, so only those without one are asked about each time. The others take turns, in case a child has
// kept a dead client's socket.
#pragma once

#include <map>
#include <set>

#include "core/context.hpp"

namespace shmbroker::core {

class Liveness {
 public:
  explicit Liveness(Context& context);

  /// Its lock may go a moment later, or never.
  void note_hang_up(ClientId client);
  void note_connection(ClientId client) { unconnected_.erase(client); }
  void forget(ClientId client);

  /// Asks about each client with no connection, and about `others` more.
  void find_dead(std::size_t others);
  /// Asks about those that have just hung up, at growing intervals.
  void check_suspects(TimePoint now);
  [[nodiscard]] std::optional<TimePoint> due() const;

 private:
  struct Suspicion {
    TimePoint due;
    TimePoint::duration interval{};
  };

  void ask_about(ClientId client);

  Context& context_;
  std::set<ClientId> unconnected_;
  std::map<ClientId, Suspicion> suspects_;
  ClientId next_ = 0;
};

}  // namespace shmbroker::core
