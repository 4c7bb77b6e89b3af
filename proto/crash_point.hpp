// Named places between two writes of a protocol, where a test can make the process die.
#pragma once

namespace shmbroker::proto {

#ifdef SHMBROKER_CRASH_POINTS
/// With SHMBROKER_CRASH_AT=NAME or NAME:N in the environment, raises SIGKILL on the first or Nth passage.
void crash_point(const char* name) noexcept;
#else
inline void crash_point(const char* /*name*/) noexcept {}
#endif

}  // namespace shmbroker::proto
