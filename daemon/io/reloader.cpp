#include "io/reloader.hpp"

#include <sys/eventfd.h>

#include <csignal>

#include "proto/text.hpp"

namespace shmbroker::io {
namespace {

/// Harmless to a process that has got the pid of an asker who gave up.
constexpr int answer_signal = SIGURG;
constexpr int answer_seconds = 30;

core::Config read_again(const ConfigFile& file) {
  std::error_code ignored;
  if (file.path && std::filesystem::is_other(*file.path, ignored)) {
    proto::refuse(Errc::invalid_argument, "configuration ", proto::quote(file.path->string()),
                  ": a pipe or device cannot be read again; start the daemon with a file");
  }
  return load_config(file, claim_machine());
}

}  // namespace

Reloader::Reloader(EventLoop& loop, ConfigFile file, Listener listener)
    : file_(std::move(file)),
      listener_(std::move(listener)),
      done_(os::check(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")) {
  loop.on_signals(ask_source_, set_of({SIGHUP, SIGRTMIN}), [this](int signal, pid_t sender) {
    next_askers_.push_back(signal == SIGHUP ? 0 : sender);
    start();
  });
  loop.on_readable(done_source_, done_, [this] { finish(); });
}

void Reloader::start() {
  if (reading_.valid() || next_askers_.empty()) return;
  reading_ = std::async(std::launch::async, [this] {
    std::packaged_task<core::Config(const ConfigFile&)> read(read_again);
    read(file_);
    ::eventfd_write(done_.get(), 1);
    return read.get_future().get();
  });
  askers_ = std::exchange(next_askers_, {});
}

void Reloader::finish() {
  eventfd_t count = 0;
  if (::eventfd_read(done_.get(), &count) < 0) return;
  sigval reloaded{};
  try {
    listener_.on_config(reading_.get());
    reloaded.sival_int = 1;
  } catch (const std::exception& error) {
    listener_.on_failure(error.what());
  }
  for (const pid_t asker : askers_) {
    if (asker > 0) ::sigqueue(asker, answer_signal, reloaded);
  }
  start();
}

void ask_to_reload(pid_t daemon) {
  const sigset_t answer = set_of({answer_signal});
  ::pthread_sigmask(SIG_BLOCK, &answer, nullptr);
  os::check(::sigqueue(daemon, SIGRTMIN, {}), proto::text("signal the daemon with pid ", daemon));
  siginfo_t info{};
  const timespec patience{.tv_sec = answer_seconds, .tv_nsec = 0};
  if (os::restarting([&] { return ::sigtimedwait(&answer, &info, &patience); }) < 0) {
    proto::refuse(Errc::timeout, "the daemon has not reloaded within ", answer_seconds, " s; see its log");
  }
  if (info.si_value.sival_int != 1) {
    proto::refuse(
        Errc::invalid_argument,
        "the daemon refused the configuration and keeps its limits; its log and --check-config say why");
  }
}

}  // namespace shmbroker::io
