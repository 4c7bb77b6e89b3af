// The daemon's place in the file system: the control socket, and beside it SOCKET.d with a folder per
// session.
//
// Only the daemon's user may enter SOCKET.d. A client reaches the pipes and sockets of its session through
// the descriptor of that session's folder, which it gets on joining; nobody else has a path to them.
// A lock on SOCKET.d keeps a second daemon out.
#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "os/fd.hpp"

namespace shmbroker::io {

class RuntimeFolder {
 public:
  /// Throws, with the remedy, if another daemon has the socket or its place cannot be used.
  explicit RuntimeFolder(const std::filesystem::path& socket);
  RuntimeFolder(const RuntimeFolder&) = delete;
  RuntimeFolder& operator=(const RuntimeFolder&) = delete;
  /// Removes the socket, and the folder too if no session's is left in it.
  ~RuntimeFolder();

  /// Replaces a socket that a killed daemon left.
  os::Fd listen();

  /// Creates it if it is not there.
  [[nodiscard]] os::Fd open_session(const std::string& name) const;
  void remove_session(const std::string& name) const noexcept;
  void remove_sessions_except(const std::set<std::string>& names) const;

 private:
  std::filesystem::path socket_;
  std::filesystem::path folder_;
  os::Fd lock_;
  bool listening_ = false;
};

}  // namespace shmbroker::io
