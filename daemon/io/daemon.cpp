#include "io/daemon.hpp"

#include <unistd.h>

#include <csignal>

#include "io/log.hpp"
#include "io/reloader.hpp"
#include "io/server.hpp"
#include "io/service_manager.hpp"
#include "io/status_line.hpp"
#include "os/memfd.hpp"

namespace shmbroker::io {
namespace {

using core::Severity;

/// Those that a batch system may send to every process of a job. SIGHUP and SIGRTMIN are the Reloader's.
sigset_t job_signals() {
  sigset_t set = set_of(
      {SIGTERM, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGVTALRM, SIGPROF, SIGIO, SIGPWR});
  for (int signal = SIGRTMIN + 1; signal <= SIGRTMAX; ++signal) sigaddset(&set, signal);
  return set;
}

struct Start {
  core::Config config;
  std::optional<std::string> fault{};  // of the file, if the configuration is the one from before the restart
};

/// A bad edit must not turn the next restart into an outage.
Start first_config(const ConfigFile& file, const os::Fd& stored) {
  const core::Machine machine = claim_machine();
  try {
    return {load_config(file, machine)};
  } catch (const proto::Refusal& refusal) {
    if (!stored) throw;
    return {core::parse_config(os::read_whole(stored), machine), refusal.what()};
  }
}

class Daemon {
 public:
  Daemon(const DaemonOptions& options, Inheritance inheritance, const Start& start)
      : supervisor_(options.supervisor_fd.value_or(-1)),
        socket_(inheritance.listener ? inheritance.socket : options.socket),
        stays_while_used_(options.stays_while_used),
        config_file_(options.config.path),
        folder_(socket_),
        server_(loop_, folder_, start.config.limits, std::move(inheritance)),
        status_(loop_, server_.accounts()),
        reloader_(loop_, options.config,
                  {[this](const core::Config& config) { reload(config); },
                   [this](const std::string& fault) { keep_config(fault); }}) {
    if (supervisor_) {
      loop_.on_signals(signals_, job_signals(), [this](auto...) { was_signalled_ = true; });
      loop_.on_readable(lifeline_, supervisor_, [this] { note_end_of_command(); });
    } else {
      loop_.on_signals(signals_, set_of({SIGTERM, SIGINT}), [this](auto...) { running_ = false; });
    }
    loop_.on_timer(grace_timer_, [this] { running_ = was_signalled_ || stays_while_used_; });
    loop_.on_timer(log_timer_, [] {});
    loop_.on_timer(watchdog_timer_, [this] { feed_watchdog(); });
    feed_watchdog();
    start.fault ? keep_config(*start.fault) : use_config(start.config);
  }

  void serve() {
    log(Severity::info, proto::text("release ", proto::release_name, " listens at ",
                                    proto::quote(socket_.string()), " with ", budget()));
    notify_ready();
    if (supervisor_) os::send_packet(supervisor_, "r");
    const bool managed = has_service_manager();
    while (running_ && (!is_orphaned_ || is_in_use())) {
      server_.set_timer();
      log_timer_.set_time(report_left_out_lines());
      if (managed) status_.follow();
      run_once();
    }
    notify_stopping();
    if (!managed) server_.end_sessions();
    const std::uint64_t sessions = server_.accounts().node_used()[core::Resource::sessions];
    if (sessions == 0) remove_stored_fds();
    log(Severity::info, sessions == 0
                            ? "stopped"
                            : proto::text("stopped; sessions left with the service manager: ", sessions));
  }

  static Severity log_level(const core::Config& config, bool is_private) {
    return config.log_level.value_or(is_private ? Severity::warning : Severity::info);
  }

 private:
  [[nodiscard]] bool is_in_use() const {
    return server_.accounts().node_used()[core::Resource::clients] != 0 ||
           (stays_while_used_ && server_.has_connections());
  }

  void run_once() try { loop_.run_once(); } catch (const std::exception& error) {
    throw core::Fault(
        proto::text("the daemon has failed by a fault of its own, not of a client (", error.what(),
                    "); report this line. Under systemd it starts again and keeps its sessions"));
  }

  /// When a whole job is told to end, its script dies first, and its clients still need us to finish. Our own
  /// copy of that signal may be the last to be sent.
  void note_end_of_command() {
    lifeline_.reset();
    is_orphaned_ = true;
    grace_timer_.set_time(os::Clock::now() + std::chrono::milliseconds(250));
  }

  void feed_watchdog() {
    const auto interval = watchdog_interval();
    if (!interval) return;
    notify("WATCHDOG=1");
    watchdog_timer_.set_time(os::Clock::now() + *interval);
  }

  [[nodiscard]] std::string budget() const {
    return "a budget of " + proto::format_size(server_.accounts().limits().budget);
  }

  void use_config(const core::Config& config) {
    store_config(core::to_text(config));
    server_.note_config(config_file_, std::nullopt);
    server_.set_limits(config.limits);
    set_log_level(log_level(config, static_cast<bool>(supervisor_)));
    status_.show("");
  }

  void reload(const core::Config& config) {
    use_config(config);
    log(Severity::info, "reloaded the configuration, with " + budget());
  }

  void keep_config(const std::string& fault) {
    const std::string warning = "keeps its earlier limits: " + fault;
    log(Severity::error, warning);
    server_.note_config(config_file_, fault);
    status_.show(warning);
  }

  os::Fd supervisor_;
  std::filesystem::path socket_;
  bool stays_while_used_;
  std::optional<std::filesystem::path> config_file_;
  RuntimeFolder folder_;
  EventLoop loop_;
  Server server_;
  StatusLine status_;
  Reloader reloader_;
  EventSource signals_;
  EventSource lifeline_;
  EventSource grace_timer_;
  EventSource watchdog_timer_;
  EventSource log_timer_;  // only ends the wait
  bool running_ = true;
  bool was_signalled_ = false;  // these two of a private daemon
  bool is_orphaned_ = false;
};

int fail(const std::string& cause) {
  log_fatal(cause);
  if (has_service_manager()) {
    notify_status(cause);
    // The manager keeps the sessions only while it keeps restarting us, which it does at once and for ever.
    const sigset_t stop = set_of({SIGTERM, SIGINT});
    const timespec pause{.tv_sec = 2, .tv_nsec = 0};
    ::sigtimedwait(&stop, nullptr, &pause);
  }
  return 1;
}

}  // namespace

int run_daemon(const DaemonOptions& options) try {
  // Before any thread starts, so that all inherit it. Signals that stop us stay deadly while we read a file.
  sigset_t signals = set_of({SIGHUP, SIGRTMIN, SIGPIPE, SIGXFSZ});
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  Inheritance inheritance = inherit();
  const Start start = first_config(options.config, std::exchange(inheritance.config, {}));
  signals = options.supervisor_fd ? job_signals() : set_of({SIGTERM, SIGINT});
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const Logging logging;
  set_log_level(Daemon::log_level(start.config, options.supervisor_fd.has_value()));
  Daemon(options, std::move(inheritance), start).serve();
  if (options.supervisor_fd) ::rmdir(options.socket.parent_path().c_str());
  return 0;
} catch (const core::UnknownState& error) {
  return fail(
      proto::text("release ", proto::release_name, " cannot take over: ", error.what(),
                  "; nothing was changed, so install the release that ran before, or end all sessions "
                  "with `systemctl stop shmbrokerd`"));
} catch (const std::exception& error) {
  return fail(error.what());
}

}  // namespace shmbroker::io
