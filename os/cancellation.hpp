// pthread_cancel unwinds a thread from inside almost any system call, and aborts the process if it meets a
// noexcept function or a C library on the way. So it is held off everywhere but in a long sleep.
#pragma once

#include <pthread.h>

namespace shmbroker::os {

/// While it lives, a cancellation of this thread stays pending. It leaves errno alone.
class Uncancellable {
 public:
  Uncancellable() noexcept { ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;
  ~Uncancellable() { ::pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = PTHREAD_CANCEL_ENABLE;
};

/// Whether a cancellation has ended a sleep of this thread. C++ does not count that as an exception.
inline thread_local bool is_cancelled = false;

/// Runs `sleep`, in or after which the thread may be cancelled.
template <class Sleep>
void sleep_cancellably(Sleep sleep) {
  const bool before = is_cancelled;
  is_cancelled = true;
  sleep();
  ::pthread_testcancel();
  is_cancelled = before;
}

}  // namespace shmbroker::os
