#include "io/log.hpp"

#include <spdlog/async.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <map>

#include "io/datagrams.hpp"
#include "proto/text.hpp"

namespace shmbroker::io {
namespace {

using Clock = std::chrono::steady_clock;
using core::Severity;

constexpr std::size_t backlog = 2048;
constexpr unsigned ration_lines = 1000;
constexpr std::chrono::seconds ration_time{30};

spdlog::level::level_enum level_of(Severity severity) {
  return static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(severity));
}

bool errors_go_to_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  struct stat status {};
  return stream != nullptr && ::fstat(STDERR_FILENO, &status) == 0 &&
         stream == proto::text(status.st_dev, ":", status.st_ino);
}

/// A line per field.
std::string journal_entry(Severity severity, std::string_view line, const core::Subject& subject) {
  constexpr std::array priorities{LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERR};
  std::string entry = proto::text("SYSLOG_IDENTIFIER=shmbrokerd\nPRIORITY=",
                                  priorities.at(static_cast<std::size_t>(severity)), "\nMESSAGE=", line);
  if (subject.session) entry += "\nSHMBROKER_SESSION=" + one_line(*subject.session);
  if (subject.uid) entry += proto::text("\nSHMBROKER_UID=", *subject.uid);
  if (subject.pid) entry += proto::text("\nSHMBROKER_PID=", *subject.pid);
  return entry + '\n';
}

constexpr std::string_view journal_socket = "/run/systemd/journal/socket";

class JournalSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    journal_.send({message.payload.data(), message.payload.size()});
  }
  void flush_() override {}

  Datagrams journal_{journal_socket};
};

class Log {
 public:
  Log() {
    spdlog::sink_ptr sink = std::make_shared<spdlog::sinks::stderr_sink_mt>();
    if (journal_) sink = std::make_shared<JournalSink>();
    logger_ = std::make_shared<spdlog::async_logger>("shmbrokerd", std::move(sink), thread_,
                                                     spdlog::async_overflow_policy::overrun_oldest);
    logger_->set_pattern("%Y-%m-%d %H:%M:%S.%e %n %l: %v");
  }
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  ~Log() {
    report_left_out(Clock::time_point::max());
    thread_.reset();  // joined while the logger, which it uses, is still ours
  }

  void set_level(Severity least) { logger_->set_level(level_of(least)); }

  void add(Severity severity, std::string_view line, const core::Subject& subject) {
    if (!logger_->should_log(level_of(severity))) return;
    const Clock::time_point now = Clock::now();
    report_left_out(now);
    Ration& ration = rations_.try_emplace(subject.uid, Ration{now + ration_time}).first->second;
    if (++ration.lines <= ration_lines) write(severity, line, subject);
  }

  std::optional<Clock::time_point> report_left_out(Clock::time_point now) {
    std::optional<Clock::time_point> next;
    std::erase_if(rations_, [&](const auto& entry) {
      const auto& [uid, ration] = entry;
      const bool ended = ration.end <= now;
      if (ration.lines <= ration_lines) return ended;
      if (ended) {
        write(Severity::warning,
              proto::text("left out ", ration.lines - ration_lines, " lines",
                          uid ? proto::text(" about user ", *uid) : "", ", past ", ration_lines, " in ",
                          ration_time.count(), " s"),
              {.uid = uid});
      } else {
        next = std::min(next.value_or(ration.end), ration.end);
      }
      return ended;
    });
    return next;
  }

 private:
  struct Ration {
    Clock::time_point end;
    std::uint64_t lines = 0;
  };

  void write(Severity severity, std::string_view line, const core::Subject& subject) {
    const std::string text = one_line(std::string(line));
    logger_->log(level_of(severity), journal_ ? journal_entry(severity, text, subject) : text);
  }

  bool journal_ = errors_go_to_journal();
  std::shared_ptr<spdlog::details::thread_pool> thread_ =
      std::make_shared<spdlog::details::thread_pool>(backlog, 1);
  std::shared_ptr<spdlog::logger> logger_;
  std::map<std::optional<std::uint32_t>, Ration> rations_;  // by uid; the daemon's own lines have none
};

std::optional<Log> the_log;

}  // namespace

Logging::Logging() { the_log.emplace(); }

Logging::~Logging() { the_log.reset(); }

void set_log_level(Severity least) { the_log->set_level(least); }

void log(Severity severity, std::string_view line, const core::Subject& subject) noexcept {
  if (the_log) the_log->add(severity, line, subject);
}

std::optional<core::TimePoint> report_left_out_lines() { return the_log->report_left_out(Clock::now()); }

void log_fatal(const std::string& line) {
  if (errors_go_to_journal() &&
      Datagrams(journal_socket).send(journal_entry(Severity::error, one_line(line), {})) == 0)
    return;
  std::cerr << "shmbrokerd: " + one_line(line) + '\n';
}

std::string one_line(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char next) { return next < 0x20 || next == 0x7f; }, '?');
  return text;
}

}  // namespace shmbroker::io
