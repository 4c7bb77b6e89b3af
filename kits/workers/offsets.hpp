// A forked child shares the offset of each open file with its parent and its siblings. A worker that seeks
// and then reads would get the bytes at the place where another has just moved it. So it opens each file
// again.
#pragma once

#include <sys/types.h>

#include <vector>

namespace shmbroker::workers::detail {

class Offsets {
 public:
  /// In the parent, just before a fork: notes where each open file and folder stands.
  Offsets();

  /// In the child, before it opens anything. Throws Error, which names the file.
  void take_own() const;

 private:
  struct Place {
    int fd;
    off_t offset;
  };
  std::vector<Place> places_;
};

}  // namespace shmbroker::workers::detail
