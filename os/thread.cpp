#include "os/thread.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <system_error>

namespace shmbroker::os {

SignalsBlocked::SignalsBlocked() noexcept {
  sigset_t all;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before_);
}

SignalsBlocked::~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

std::jthread start_without_signals(std::function<void(const std::stop_token&)> body) try {
  const SignalsBlocked blocked;
  return std::jthread(std::move(body));
} catch (const std::system_error& error) {
  throw std::system_error(error.code(), "cannot start a thread");
}

void require_spare_threads(std::size_t count) {
  const Uncancellable whole;
  std::vector<long> ids(count);
  {
    std::mutex stay;
    std::vector<std::jthread> threads;
    threads.reserve(count);
    const std::lock_guard until_all_run(stay);
    for (long& id : ids) {
      threads.push_back(start_without_signals([&](const std::stop_token& /*stop*/) {
        id = ::syscall(SYS_gettid);
        const std::lock_guard lock(stay);
      }));
    }
  }
  // A thread that has been joined counts until the kernel has finished with it. A debugger can delay that.
  const Clock::time_point give_up = Clock::now() + std::chrono::milliseconds(100);
  for (const long id : ids) {
    while (::syscall(SYS_tgkill, ::getpid(), id, 0) == 0 && Clock::now() < give_up)
      std::this_thread::sleep_for(std::chrono::microseconds(10));
  }
}

bool is_real_time() noexcept {
  const int policy = ::sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
  return policy != SCHED_OTHER && policy != SCHED_BATCH && policy != SCHED_IDLE;
}

Attendant::Attendant(int fd, std::function<void()> serve)
    : thread_(start_without_signals([this, fd, serve = std::move(serve)](const std::stop_token& stop) {
        const std::stop_callback wake(stop, [this] { stopped_.ring(); });
        std::array<pollfd, 2> fds{{{fd, POLLIN, 0}, {stopped_.fd(), POLLIN, 0}}};
        while (!stop.stop_requested()) {
          serve();
          ::poll(fds.data(), fds.size(), -1);
        }
      })) {}

}  // namespace shmbroker::os
