// The audit of requests. Each is served once at most, and both ends agree on whether its reply was delivered.
// A call fails with Status::peer_lost only if a server has departed, or there was none.
#pragma once

#include <map>
#include <optional>

#include "replay.hpp"

namespace torture {

class CallAudit {
 public:
  explicit CallAudit(Replay& replay) : replay_(replay) {}

  void apply(const Record& record);
  /// A server has taken the request of that name, or a requester its reply.
  void arrive(WorkerId worker, Name name);

 private:
  struct Call {
    WorkerId requester = 0;
    Moment began = 0;
    WorkerId server = 0;
    bool is_replying = false;
    std::optional<bool> is_delivered;  // as the server was told
    std::optional<bool> is_answered;   // as the requester was told
  };

  void end(Name name, Call& call, std::uint32_t status);
  void compare_ends(Name name, const Call& call);

  Replay& replay_;
  std::map<Name, Call> calls_;
};

}  // namespace torture
