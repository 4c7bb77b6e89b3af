// What happens at fork(). The child gets no mapping of ours, and must not keep a descriptor that would make
// its parent look alive or pin a session's memory.
#pragma once

#include <cstdint>
#include <mutex>

#include <shmbroker/message.hpp>

#include "os/fd.hpp"

namespace shmbroker::detail {

/// Holds off fork() in other threads, while a descriptor or a mapping is not yet protected.
[[nodiscard]] std::unique_lock<std::mutex> hold_off_forks();

/// A descriptor that a forked child closes at once. Set it while forks are held off.
class UnforkedFd : public os::Fd {
 public:
  UnforkedFd();
  UnforkedFd(const UnforkedFd&) = delete;
  UnforkedFd& operator=(const UnforkedFd&) = delete;
  ~UnforkedFd();
};

/// Remembers which process made an object.
class Birth {
 public:
  [[nodiscard]] bool is_inherited() const noexcept { return fork_count_ != fork_count; }
  void require_own() const {
    if (is_inherited()) [[unlikely]]
      throw_forked();
  }

 private:
  std::uint32_t fork_count_ = fork_count;
};

/// Destroys the object behind a public handle. A forked child leaves it alone, since all that it would
/// release is the parent's.
template <class Impl>
void destroy(Impl*& impl) noexcept {
  if (impl != nullptr && !impl->birth().is_inherited()) delete impl;
  impl = nullptr;
}

}  // namespace shmbroker::detail
