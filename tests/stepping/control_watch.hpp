// Tells when the control memory of a session has changed. That is the shared memory which records who owns
// each message and what waits on each link, and from which the daemon cleans up after a death.
#pragma once

#include <sys/types.h>

#include <vector>

#include "os/mapping.hpp"
#include "proto/layout.hpp"

namespace stepping {

using namespace shmbroker;

class ControlWatch {
 public:
  /// For the one session that this process has open.
  explicit ControlWatch(pid_t daemon);

  /// To read from.
  [[nodiscard]] proto::Control control() const { return proto::Control(mapping_.bytes().data()); }

  /// Whether a word differs from what the last call saw. The times that shmctl shows as ages are left out:
  /// whether writing one changes it depends on the clock, and nothing else depends on them.
  bool has_changed();

 private:
  /// The memory is a sparse file of gigabytes, so only the pages that exist are compared.
  void find_new_pages();

  struct Page {
    std::uint64_t offset = 0;
    std::vector<std::byte> copy;
  };

  os::Fd file_;
  os::Mapping mapping_;
  blkcnt_t blocks_ = 0;  // of the file, when the pages were listed
  std::vector<Page> pages_;
};

}  // namespace stepping
