// The daemon's log, on standard error. A thread writes it, so that a reader who stalls cannot stall the loop;
// past a bounded backlog the oldest lines go.
#pragma once

#include <string_view>

#include "core/host.hpp"

namespace shmbroker::io {

/// While it lives, log() writes. Its destructor writes what is left.
class Logging {
 public:
  explicit Logging(core::Severity least);
  Logging(const Logging&) = delete;
  Logging& operator=(const Logging&) = delete;
  ~Logging();
};

void log(core::Severity severity, std::string_view line, const core::Subject& subject = {}) noexcept;

}  // namespace shmbroker::io
