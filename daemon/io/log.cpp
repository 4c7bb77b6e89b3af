#include "io/log.hpp"

#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace shmbroker::io {
namespace {

spdlog::level::level_enum level_of(core::Severity severity) {
  return static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(severity));
}

}  // namespace

Logging::Logging(core::Severity least) {
  constexpr std::size_t backlog = 2048;
  spdlog::init_thread_pool(backlog, 1);
  spdlog::set_default_logger(spdlog::create_async_nb<spdlog::sinks::stderr_sink_mt>("shmbrokerd"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %n %l: %v");
  spdlog::set_level(level_of(least));
}

Logging::~Logging() { spdlog::shutdown(); }

void log(core::Severity severity, std::string_view line, const core::Subject& /*subject*/) noexcept {
  if (spdlog::logger* logger = spdlog::default_logger_raw()) logger->log(level_of(severity), line);
}

}  // namespace shmbroker::io
