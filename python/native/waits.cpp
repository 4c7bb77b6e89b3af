#include "waits.hpp"

namespace shmbroker::python {

InSdk::InSdk(const int* rivals) : rivals_(rivals) {
  ++count_;
  released_.emplace();
}

InSdk::~InSdk() {
  released_.reset();
  count_ = std::max(count_ - 1, 0);
  exchange_wait_check(outer_check_);
  current_ = outer_;
}

void InSdk::check() {
  InSdk& call = *current_;
  const Clock::time_point now = Clock::now();
  // Most waits are short, and need not compete for the GIL.
  const bool is_first = call.next_check_ == Clock::time_point{};
  if (now < call.next_check_) return;
  call.next_check_ = now + std::chrono::milliseconds(10);
  if (is_first) return;

  struct WithGil {
    InSdk& call;
    ~WithGil() {
      exchange_wait_check(check);
      call.released_.emplace();
    }
  };
  call.released_.reset();
  exchange_wait_check(nullptr);  // a handler may call the SDK
  const WithGil with_gil{call};
  check_signals();
  if (call.rivals_ != nullptr && *call.rivals_ > 0) throw GiveWay{};
}

void check_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace shmbroker::python
