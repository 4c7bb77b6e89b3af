// Descriptors that the service manager keeps, under names of any length.
//
// The manager hands all names back in one environment variable, and the kernel refuses to start a program if
// that exceeds 128 KiB. So it gets codes of at most three characters, and one more descriptor, the index:
//
//   0        magic, the index's format, and the layout of control memory: three u64
//   128      an entry of 128 bytes per code: its name, then zeros
//
// An entry is written before its descriptor is stored, and means nothing without it.
//
// The configuration has a name of its own and no entry, so that it can stay when the index goes.
#pragma once

#include <map>
#include <set>
#include <string>

#include "os/fd.hpp"

namespace shmbroker::io {

using NamedFds = std::map<std::string, os::Fd>;

class FdStore {
 public:
  /// As many codes as fit in that variable. The shipped units allow the manager to keep them all.
  static constexpr std::size_t capacity = 32000;

  static constexpr const char* config_name = "config";

  /// From the manager's names to ours. Throws core::UnknownState before it has changed anything.
  NamedFds take_up(NamedFds inherited);

  /// Replaces a descriptor of the same name; a death in between leaves either. Throws std::system_error.
  void add(const std::string& name, const os::Fd& fd);
  void remove(const std::string& name) noexcept;
  /// Replaces the configuration; a death in between leaves none. Throws std::system_error.
  static void set_config(const os::Fd& fd);
  /// Leaves the manager with only the configuration, so that any release can start next.
  void clear() noexcept;

 private:
  void create_index();
  void release(std::size_t slot) noexcept;

  os::Fd index_;
  std::map<std::string, std::size_t> slots_;
  std::set<std::size_t> vacant_;  // below end_
  std::size_t end_ = 0;
};

}  // namespace shmbroker::io
