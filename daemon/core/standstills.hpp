// For how long receivers have taken nothing. Only the tails of the journals are read, so it costs the clients
// nothing, and holds for those of any release.
#pragma once

#include <map>

#include "core/links.hpp"

namespace shmbroker::core {

class Standstills {
 public:
  Standstills(const Context& context, const Links& links) : context_(context), links_(links) {}

  /// Looks twice a second at most.
  void watch(TimePoint now);
  /// By channel: the longest time for which a lossless receiver that has a backlog has taken nothing.
  std::map<ChannelId, TimePoint::duration> measure(TimePoint now);

 private:
  struct Progress {
    std::uint64_t taken = 0;
    bool has_backlog = false;
    TimePoint since{};
  };

  void look(TimePoint now);

  const Context& context_;
  const Links& links_;
  TimePoint next_look_{};
  std::map<std::pair<ChannelId, EndpointId>, Progress> receivers_;  // `nobody` for links that have none
};

}  // namespace shmbroker::core
