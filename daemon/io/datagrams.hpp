// systemd takes notices and log entries as datagrams on Unix sockets: see sd_notify(3) and its "Native
// Journal Protocol". Both are stable, and speaking them here lets the daemon build and run where systemd is
// absent.
#pragma once

#include <string_view>

#include "os/fd.hpp"

namespace shmbroker::io {

class Datagrams {
 public:
  /// An abstract name starts with '@'. The socket is made now, since descriptors may be short later.
  explicit Datagrams(std::string_view path);

  /// Waits while the reader is behind. Returns 0, or the errno.
  int send(std::string_view text, const os::Fd& attached = {}) const noexcept;

 private:
  std::string path_;
  os::Fd socket_;
};

}  // namespace shmbroker::io
