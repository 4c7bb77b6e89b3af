// Reads the configuration again, at SIGHUP or for ask_to_reload(). Another thread does the reading, since a
// file system or a look-up of a user may take as long as it likes.
#pragma once

#include <sys/types.h>

#include <functional>
#include <future>
#include <vector>

#include "io/event_loop.hpp"
#include "io/machine.hpp"

namespace shmbroker::io {

class Reloader {
 public:
  struct Listener {
    std::function<void(const core::Config&)> on_config;
    std::function<void(const std::string& cause)> on_failure;
  };

  /// SIGHUP and SIGRTMIN must be blocked in every thread.
  Reloader(EventLoop& loop, ConfigFile file, Listener listener);

 private:
  void start();
  void finish();

  ConfigFile file_;
  Listener listener_;
  os::Fd done_;
  std::future<core::Config> reading_;  // its destructor waits, so it comes after done_
  std::vector<pid_t> askers_;          // of the reading that is under way; 0 for SIGHUP
  std::vector<pid_t> next_askers_;     // who came after it began
  EventSource ask_source_;
  EventSource done_source_;
};

/// Has a daemon of this user reload, and returns when the new limits are in effect. Throws if they are not.
void ask_to_reload(pid_t daemon);

}  // namespace shmbroker::io
