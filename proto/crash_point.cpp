#include "proto/crash_point.hpp"

#ifdef SHMBROKER_CRASH_POINTS

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string_view>

namespace shmbroker::proto {

void crash_point(const char* name) noexcept {
  static const char* const setting = std::getenv("SHMBROKER_CRASH_AT");  // NOLINT(concurrency-mt-unsafe)
  if (setting == nullptr) return;
  const std::string_view wanted(setting);
  const auto colon = wanted.find(':');
  if (wanted.substr(0, colon) != name) return;
  static std::atomic<long> left{
      colon == std::string_view::npos ? 1 : std::strtol(setting + colon + 1, nullptr, 10)};
  if (--left == 0) static_cast<void>(std::raise(SIGKILL));
}

}  // namespace shmbroker::proto

#endif
