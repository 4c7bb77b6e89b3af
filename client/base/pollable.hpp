#pragma once

#include <string>

#include "client/base/deadline.hpp"
#include "client/base/forks.hpp"

namespace shmbroker::detail {

/// How much an attempt may cost.
enum class Look : std::uint8_t {
  quick,
  before_sleep,  // it must deal with all that makes its descriptor readable
  thorough,      // and find whatever a stopped peer has not announced
};

class Pollable;

/// What a Pollable knows of the Poller that it is in.
class Watcher {
 public:
  virtual void remove(Pollable* source) noexcept = 0;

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
  /// Whether an exception that began after this did is unwinding the stack.
  [[nodiscard]] bool is_unwinding() const { return std::uncaught_exceptions() > exceptions_; }

  [[nodiscard]] bool is_watched() const { return watcher_ != nullptr; }
  void set_watcher(Watcher* watcher) { watcher_ = watcher; }

  /// The start of its errors.
  [[nodiscard]] virtual const std::string& subject() const = 0;
  /// It gives nothing to the user.
  virtual bool is_ready(Look look) = 0;
  /// Becomes readable when it may be ready, after post_notice() and a look before sleep.
  virtual int wake_fd() = 0;
  virtual void post_notice() = 0;
  virtual void withdraw_notice() noexcept = 0;
  [[nodiscard]] virtual bool is_interrupted() const = 0;
  /// Throws if a wait would be in vain.
  virtual void check() = 0;
  /// The open has succeeded. A sender or a receiver that is destroyed before this ends no stream.
  virtual void confirm() noexcept = 0;
  /// Makes its peers see the coming destruction as a failure.
  virtual void abort() noexcept = 0;

 protected:
  /// For a destructor, before wake_fd() is closed.
  void leave_poller() noexcept {
    if (watcher_ != nullptr) watcher_->remove(this);
  }

 private:
  Birth birth_;
  int exceptions_ = std::uncaught_exceptions();
  Watcher* watcher_ = nullptr;
};

}  // namespace shmbroker::detail
