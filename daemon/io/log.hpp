// The daemon's log: the journal, with fields, if standard error leads there, and else standard error. A
// thread writes it, so that a reader who stalls cannot stall the loop; past a bounded backlog the oldest
// lines go. Each user has a ration of lines, so that one user's flood hides nobody else's. Only the loop's
// thread logs.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/host.hpp"

namespace shmbroker::io {

/// While it lives, log() writes. Its destructor writes what is left.
class Logging {
 public:
  Logging();
  Logging(const Logging&) = delete;
  Logging& operator=(const Logging&) = delete;
  ~Logging();
};

void set_log_level(core::Severity least);
void log(core::Severity severity, std::string_view line, const core::Subject& subject = {}) noexcept;

/// Logs how many lines were left out of the rations that have ended. Returns when to call it again.
std::optional<core::TimePoint> report_left_out_lines();

/// Why the daemon ends. Needs no Logging.
void log_fatal(const std::string& line);

/// With a '?' for each control character.
std::string one_line(std::string text);

}  // namespace shmbroker::io
