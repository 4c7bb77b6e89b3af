// The daemon's line in `systemctl status`. It follows the accounts within a second, and costs an idle daemon
// nothing.
#pragma once

#include <string>

#include "core/accounts.hpp"
#include "io/event_loop.hpp"

namespace shmbroker::io {

class StatusLine {
 public:
  StatusLine(EventLoop& loop, const core::Accounts& accounts);

  /// Call before each wait of the loop.
  void follow();
  /// Sends the line now, with `warning` after it until the next call.
  void show(std::string warning);

 private:
  void send();

  const core::Accounts& accounts_;
  core::Amounts shown_;
  std::string warning_;
  EventSource timer_;
  bool timer_set_ = false;
};

}  // namespace shmbroker::io
