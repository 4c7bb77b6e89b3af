// Calls into the SDK, and what happens to the GIL meanwhile.
//
// A call that is likely to succeed at once is first tried with the GIL held, since giving that up can cost a
// whole time slice. One that waits releases it, and takes it back now and then to run signal handlers.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <chrono>
#include <exception>
#include <optional>

#include <shmbroker/shmbroker.hpp>

namespace shmbroker::python {

namespace nb = nanobind;
using Clock = std::chrono::steady_clock;
using Seconds = std::optional<double>;

/// From this size on, copying or committing takes long enough to release the GIL for it.
constexpr std::size_t large_size = std::size_t{1} << 20U;

/// For what takes the GIL. An interpreter that exits unwinds its daemon threads there, which C++ frames with
/// Python objects do not survive. So such a thread stays here until the process ends.
template <class Call>
auto or_park(Call call) {
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    for (;;) ::pause();
  }
}

/// Releases the GIL while it lives.
class Released {
 public:
  Released() : state_(PyEval_SaveThread()) {}
  Released(const Released&) = delete;
  Released& operator=(const Released&) = delete;
  ~Released() {
    or_park([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_;
};

/// Thrown out of a wait, which is then to be repeated after another thread has had the object.
struct GiveWay {};

/// The time of one call into the SDK without the GIL.
class InSdk {
 public:
  /// While `rivals` is above 0, the call ends with GiveWay. The GIL guards it.
  explicit InSdk(const int* rivals = nullptr);
  InSdk(const InSdk&) = delete;
  InSdk& operator=(const InSdk&) = delete;
  ~InSdk();

  /// Whether a call may keep the GIL. Another thread in the SDK may have a lock there, and want the GIL.
  static bool is_vacant() { return count_ == 0; }
  static void forget_threads() { count_ = 0; }

 private:
  static void check();

  static inline int count_ = 0;
  static inline thread_local InSdk* current_ = nullptr;

  const int* rivals_;
  InSdk* outer_ = std::exchange(current_, this);
  WaitCheck outer_check_ = exchange_wait_check(check);
  Clock::time_point next_check_{};
  std::optional<Released> released_;
};

template <class Call>
auto without_gil(Call call) {
  const InSdk in_sdk;
  return call();
}

/// For a call that waits for the daemon only now and then.
template <class Call>
auto briefly(Call call) {
  return InSdk::is_vacant() ? call() : without_gil(call);
}

/// The time-out of one Python call, which may have several steps. It starts at the first wait.
class Patience {
 public:
  explicit Patience(Seconds seconds) : seconds_(seconds) {}

  [[nodiscard]] bool is_zero() const { return seconds_ && !(*seconds_ > 0); }
  /// Empty if the caller gave none.
  std::optional<Timeout> rest() {
    if (!seconds_) return std::nullopt;
    const Clock::time_point now = Clock::now();
    if (!start_) start_ = now;
    return Timeout(std::chrono::duration<double>(*seconds_) - (now - *start_));
  }

 private:
  Seconds seconds_;
  std::optional<Clock::time_point> start_;
};

/// Runs Python's signal handlers, and throws what they raise.
void check_signals();

}  // namespace shmbroker::python
