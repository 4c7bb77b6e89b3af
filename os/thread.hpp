// Threads in a process that belongs to somebody else.
#pragma once

#include <csignal>
#include <functional>
#include <thread>

#include "os/epoll.hpp"

namespace shmbroker::os {

/// A thread that starts while this lives takes no signal, since a program's signals are for its own threads.
class SignalsBlocked {
 public:
  SignalsBlocked() noexcept;
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

 private:
  sigset_t before_{};
};

/// Throws EAGAIN at a limit on threads.
std::jthread start_without_signals(std::function<void(const std::stop_token&)> body);

/// Throws EAGAIN unless `count` more threads can run now. It is for libraries that abort when one cannot.
void require_spare_threads(std::size_t count);

/// Whether this thread keeps its core from all ordinary threads, even when it yields.
bool is_real_time() noexcept;

/// A thread that calls `serve` once, and again whenever `fd` is readable. `serve` must not throw.
class Attendant {
 public:
  Attendant(int fd, std::function<void()> serve);

 private:
  Flag stopped_;
  std::jthread thread_;
};

}  // namespace shmbroker::os
