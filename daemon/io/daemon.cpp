#include "io/daemon.hpp"

#include <unistd.h>

#include <csignal>
#include <iostream>

#include "io/log.hpp"
#include "io/machine.hpp"
#include "io/server.hpp"
#include "io/service_manager.hpp"

namespace shmbroker::io {
namespace {

/// Before any thread starts, so that all inherit it.
void block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGPIPE, SIGXFSZ}) sigaddset(&signals, signal);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void serve(const DaemonOptions& options, const core::Config& config) {
  auto inherited = inherited_fds();
  const os::Fd supervisor(options.supervisor_fd.value_or(-1));
  block_signals();
  const Logging logging(
      config.log_level.value_or(supervisor ? core::Severity::warning : core::Severity::info));
  RuntimeFolder folder(options.socket);
  EventLoop loop;
  bool running = true;
  const auto stop = [&] { running = false; };
  std::array<EventSource, 3> reasons_to_stop;
  loop.on_signal(reasons_to_stop[0], SIGTERM, stop);
  loop.on_signal(reasons_to_stop[1], SIGINT, stop);
  if (supervisor) loop.on_readable(reasons_to_stop[2], supervisor, stop);
  Server server(loop, folder, config.limits, std::move(inherited));

  log(core::Severity::info,
      proto::text("release ", proto::release_name, " listens at ", proto::quote(options.socket.string()),
                  " with a budget of ", proto::format_size(config.limits.budget)));
  notify_ready();
  if (supervisor) os::send_packet(supervisor, "r");
  while (running) {
    server.set_timer();
    loop.run_once();
  }
  if (!has_service_manager()) server.end_sessions();
  log(core::Severity::info, "stopped");
}

}  // namespace

void run_daemon(const DaemonOptions& options) {
  const core::Config config = load_config(options.config, claim_machine());
  if (options.check_config) {
    std::cout << core::to_text(config) << '\n';
    return;
  }
  serve(options, config);
  if (options.supervisor_fd) ::rmdir(options.socket.parent_path().c_str());
}

}  // namespace shmbroker::io
