// Keeps descriptors from forked children. A child that kept one would make its parent look alive, hold its
// port, or pin its memory.
//
// Once a library of ours has called withhold_from_children(), a child closes every Fd and Claim of that
// library, and every socket that a SocketClaim of it describes.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <vector>

#include "os/fd.hpp"

namespace shmbroker::os {

void withhold_from_children();

/// Holds off fork() in other threads, while a new descriptor or mapping is not yet protected.
[[nodiscard]] std::unique_lock<std::mutex> hold_off_forks();

/// For the sockets that another library opens and closes on its own threads, at times that it does not tell.
class SocketClaim {
 public:
  /// It is asked in the child about each descriptor, and must not allocate or lock.
  using Test = std::function<bool(int fd)>;

  explicit SocketClaim(Test is_ours);
  SocketClaim(const SocketClaim&) = delete;
  SocketClaim& operator=(const SocketClaim&) = delete;
  ~SocketClaim();

 private:
  std::list<Test>::iterator place_;
};

/// Runs a call in which another library opens `count` eventfds, epolls or ends of pipes, and claims those.
/// If the count differs, one may be another thread's, and nothing is claimed. Throws EMFILE in place of the
/// call if descriptors are short, since such libraries abort then.
std::vector<Claim> claim_made_by(std::size_t count, const std::function<void()>& call);

/// Visits each open descriptor of this process. It neither allocates nor locks.
void each_open_fd(const std::function<void(int fd)>& visit) noexcept;

/// What /proc calls the file: a path, or a kind such as "anon_inode:[eventpoll]". Empty if it is not open.
std::string name_of_fd(int fd);

}  // namespace shmbroker::os
