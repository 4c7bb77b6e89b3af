#pragma once

#include <chrono>
#include <ctime>

namespace shmbroker::os {

inline timespec to_timespec(std::chrono::nanoseconds span) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(span);
  return {.tv_sec = seconds.count(), .tv_nsec = (span - seconds).count()};
}

}  // namespace shmbroker::os
