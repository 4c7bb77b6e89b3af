#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <string>

#include "client/base/beacon.hpp"
#include "client/base/deadline.hpp"
#include "client/base/errors.hpp"
#include "client/base/forks.hpp"

namespace shmbroker::detail {

/// How much an attempt may cost.
enum class Look : std::uint8_t {
  quick,
  before_sleep,  // it must deal with all that makes its descriptor readable
  thorough,      // and find whatever a stopped peer has not announced
};

/// What has passed an endpoint. Any thread may read it.
struct Odometer {
  const std::atomic<std::uint64_t>* messages = nullptr;
  const std::atomic<std::uint64_t>* bytes = nullptr;
};

/// Is told now and then during a wait whether the channel has had a peer, until it returns true.
using Reminder = std::function<bool(bool has_had_peer)>;

class Pollable;

/// What a Pollable knows of the Poller that it is in.
class Watcher {
 public:
  virtual void remove(Pollable* source) noexcept = 0;
  virtual void stir() noexcept = 0;

 protected:
  ~Watcher() = default;
};

/// What stands behind a Sender, a Receiver or a Region: something that a Poller can wait on.
class Pollable {
 public:
  Pollable() = default;
  Pollable(const Pollable&) = delete;
  Pollable& operator=(const Pollable&) = delete;
  virtual ~Pollable() = default;

  [[nodiscard]] const Birth& birth() const { return birth_; }
  /// Whether an exception or a cancellation that began after this did is unwinding the stack.
  [[nodiscard]] bool is_unwinding() const { return count_unwindings() > unwindings_; }

  /// How long a call waits that is given no time-out.
  [[nodiscard]] Timeout patience() const { return patience_; }
  void set_patience(Timeout patience) { patience_ = patience; }
  /// Keeps something that looks at this object from another thread, and ends it before this object ends.
  void keep_onlooker(std::shared_ptr<void> onlooker) { onlooker_ = std::move(onlooker); }

  [[nodiscard]] bool is_watched() const { return watcher_ != nullptr; }
  void set_watcher(Watcher* watcher) { watcher_ = watcher; }

  /// The fd() of a Sender or a Region.
  int beacon_fd() {
    if (!beacon_) {
      beacon_ = std::make_unique<Beacon>(wake_fd());
      rest();
    }
    return beacon_->fd();
  }
  /// After a call that found it not ready: that descriptor is quiet until it may be.
  void rest() {
    rest_unless([this] {
      post_notice();
      return is_ready(Look::before_sleep);
    });
  }
  /// Makes the descriptors readable that stand for it, after a call that may have used up their event.
  void stir() noexcept {
    if (beacon_) beacon_->light();
    if (watcher_ != nullptr) watcher_->stir();
  }

  /// The start of its errors.
  [[nodiscard]] virtual const std::string& subject() const = 0;
  /// It gives nothing to the user.
  virtual bool is_ready(Look look) = 0;
  /// Becomes readable when it may be ready, after post_notice() and a look before sleep.
  virtual int wake_fd() = 0;
  virtual void post_notice() = 0;
  virtual void withdraw_notice() noexcept = 0;
  /// By its session.
  [[nodiscard]] virtual bool is_interrupted() const = 0;
  /// Async-signal-safe.
  virtual void set_own_interrupt(bool is_set) noexcept = 0;
  [[nodiscard]] virtual bool has_own_interrupt() const = 0;
  /// Throws if a wait would be in vain.
  virtual void check() = 0;
  /// The open has succeeded. A sender or a receiver that is destroyed before this ends no stream.
  virtual void confirm() noexcept = 0;
  /// Makes its peers see the coming destruction as a failure.
  virtual void abort() noexcept = 0;
  /// Of a sender or a receiver.
  virtual std::uint64_t queued() { throw_needs_shmem(subject(), "counts of queued messages"); }
  // Of one sub-channel.
  [[nodiscard]] virtual Odometer odometer() const { return {}; }
  virtual void set_reminder(const Reminder& /*reminder*/) {}

 protected:
  /// `look` posts a notice, and tells whether what it is for has come.
  template <class LastLook>
  void rest_unless(LastLook look) {
    if (!beacon_) return;
    beacon_->darken();
    if (look() || has_own_interrupt()) beacon_->light();
  }

  /// For a destructor, before wake_fd() is closed.
  void leave_watchers() noexcept {
    onlooker_.reset();
    if (watcher_ != nullptr) watcher_->remove(this);
  }

 private:
  static int count_unwindings() { return std::uncaught_exceptions() + (os::is_cancelled ? 1 : 0); }

  Birth birth_;
  int unwindings_ = count_unwindings();
  Timeout patience_ = Timeout::never();
  std::shared_ptr<void> onlooker_;
  Watcher* watcher_ = nullptr;
  std::unique_ptr<Beacon> beacon_;
};

}  // namespace shmbroker::detail
