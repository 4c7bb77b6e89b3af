// Tells the log of messages that nobody receives. The usual cause is a typing error in a channel's name, and
// the operator should hear of that at the start of a run.
#pragma once

#include <map>

#include "core/links.hpp"

namespace shmbroker::core {

class Unread {
 public:
  Unread(const Context& context, const Links& links) : context_(context), links_(links) {}

  /// Warns once of each channel whose messages have waited for its first receiver for two seconds.
  void warn(TimePoint now);
  /// As the session ends: counts what is still queued.
  void report_losses() const;

 private:
  [[nodiscard]] std::string describe_idle_channel() const;

  const Context& context_;
  const Links& links_;
  TimePoint next_look_{};
  std::map<ChannelId, std::optional<TimePoint>> since_;  // empty once it was warned of
};

}  // namespace shmbroker::core
