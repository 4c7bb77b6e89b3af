#include "guarded.hpp"

#include <unordered_set>

namespace shmbroker::python {
namespace {

std::unordered_set<const Guarded*>& viewed() {
  static auto& objects = *new std::unordered_set<const Guarded*>;  // views outlive static objects
  return objects;
}

}  // namespace

std::vector<const Guarded*> viewed_objects() { return {viewed().begin(), viewed().end()}; }

void Guarded::close() {
  is_closed_ = true;
  if (is_inherited()) return;
  if (user_ == 0) return settle();
  if (!has_ended_) end_wait();
  if (user_ == PyThread_get_thread_ident()) return;  // in a signal handler, so the call ends it
  Patience endless(std::nullopt);
  enter(endless);
  leave();
}

void Guarded::add_view(bool is_writable) {
  if (views_ == 0) viewed().insert(this);
  ++views_;
  writable_views_ += is_writable ? 1 : 0;
}

void Guarded::remove_view(bool is_writable) {
  writable_views_ -= is_writable ? 1 : 0;
  if (--views_ != 0) return;
  viewed().erase(this);
  if (user_ == 0 && !is_inherited()) settle();
}

void Guarded::forget_views() {
  if (views_ != 0) viewed().erase(this);
}

bool Guarded::enter(Patience& patience) {
  const unsigned long self = PyThread_get_thread_ident();
  if (user_ == self) [[unlikely]] {
    throw Error(
        Errc::in_use,
        "a signal handler or callback has called the object that it interrupted; there, only close or "
        "interrupt it");
  }
  if (user_ != 0) [[unlikely]]
    return wait_for_turn(patience);
  user_ = self;
  return true;
}

bool Guarded::wait_for_turn(Patience& patience) {
  // One that would not wait itself still waits for a thread that is about to give way.
  constexpr std::chrono::milliseconds least{200};
  const unsigned long self = PyThread_get_thread_ident();
  const Timeout limit = patience.rest().value_or(Timeout::never());
  const Clock::time_point start = Clock::now();
  const auto waiter = waiters_.insert(waiters_.end(), {self, {}});
  ::sem_init(&waiter->turn, 0, 0);
  ++rivals_;
  int signalled = 0;
  while (user_ != 0 && user_ != self && signalled == 0 &&
         Clock::now() - start < std::max<Clock::duration>(limit.span(), least)) {
    {
      const Released released;
      const auto end = std::chrono::system_clock::now().time_since_epoch() + std::chrono::milliseconds(50);
      const timespec time{end / std::chrono::seconds(1), end / std::chrono::nanoseconds(1) % 1'000'000'000};
      ::sem_timedwait(&waiter->turn, &time);
    }
    signalled = PyErr_CheckSignals();
  }
  --rivals_;
  waiters_.erase(waiter);
  if (user_ == 0) user_ = self;
  if (signalled == 0) return user_ == self;
  const nb::python_error raised;
  if (user_ == self) leave();
  throw nb::python_error(raised);
}

void Guarded::leave() noexcept {
  user_ = 0;
  settle();
  if (!waiters_.empty()) ::sem_post(&waiters_.front().turn);
}

void Guarded::settle() noexcept {
  if (!is_closed_ || views_ != 0 || std::exchange(has_ended_, true)) return;
  user_ = PyThread_get_thread_ident();
  end();
  leave();
}

Use::Use(Guarded& object, Seconds timeout) : object_(object), patience_(timeout) { take_turn(); }

void Use::take_turn() {
  if (object_.is_inherited()) [[unlikely]]
    detail::throw_forked();
  if (object_.is_closed()) [[unlikely]]
    object_.throw_closed();
  if (!object_.enter(patience_)) [[unlikely]]
    throw Error(Errc::timeout, "another thread is in a call of this object; give each thread its own");
  if (object_.is_closed()) [[unlikely]] {
    object_.leave();
    object_.throw_closed();
  }
  has_turn_ = true;
}

void Use::give_way() {
  if (object_.waiters_.empty()) return;
  has_turn_ = false;
  object_.user_ = object_.waiters_.front().thread;
  ::sem_post(&object_.waiters_.front().turn);
  take_turn();
}

}  // namespace shmbroker::python
