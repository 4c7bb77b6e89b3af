// The descriptors that a service manager keeps for the daemon, as a text file:
//
//   file NAME SIZE   a memfd; the lines after it are "OFFSET HEX", and what they leave out is zero
//   socket NAME      an end of a socket pair; the next socket is its other end
#pragma once

#include <map>
#include <string>

#include "os/fd.hpp"

namespace testing {

using StoredFds = std::map<std::string, shmbroker::os::Fd>;

void save_snapshot(const StoredFds& fds, const std::string& path);
StoredFds load_snapshot(const std::string& path);

}  // namespace testing
