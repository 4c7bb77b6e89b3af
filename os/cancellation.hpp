// pthread_cancel unwinds a thread from inside almost any system call, and aborts the process if it meets a
// noexcept function or a C library on the way. So it is held off everywhere but in a long sleep.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <chrono>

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

/// See shmbroker::exchange_wait_check. What it throws unwinds a wait as a cancellation does.
inline thread_local void (*wait_check)() = nullptr;

/// When a sleep that starts `now` has to end, so that wait_check gets its turns.
template <class Time>
Time end_of_sleep(Time now, Time deadline) {
  return wait_check == nullptr ? deadline : std::min(deadline, now + std::chrono::milliseconds(50));
}

inline void run_wait_check() {
  if (wait_check == nullptr) return;
  int state = PTHREAD_CANCEL_ENABLE;
  ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
  ::pthread_setcancelstate(state, nullptr);
  if (state == PTHREAD_CANCEL_ENABLE) wait_check();
}

/// Runs `sleep`, in or after which the thread may be cancelled.
template <class Sleep>
void sleep_cancellably(Sleep sleep) {
  run_wait_check();
  const bool before = is_cancelled;
  is_cancelled = true;
  sleep();
  ::pthread_testcancel();
  is_cancelled = before;
}

}  // namespace shmbroker::os
