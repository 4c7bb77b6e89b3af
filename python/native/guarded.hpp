// What keeps a Python program from misusing an object of the SDK.
//
// Threads take turns on it, by way of a Use. Closing it takes effect for the program at once, but the SDK's
// object ends only when no call is in it and no view of its bytes is left. The GIL guards every field.
#pragma once

#include <semaphore.h>

#include <list>
#include <span>
#include <vector>

#include "waits.hpp"

namespace shmbroker::python {

class Guarded {
 public:
  Guarded() = default;
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  virtual ~Guarded() = default;

  [[nodiscard]] bool is_closed() const { return is_closed_; }
  [[nodiscard]] bool is_inherited() const { return fork_count_ != detail::fork_count; }
  /// It ends a wait of another thread, and returns when that has left.
  void close();

  /// What views may show. Nothing, unless it has the buffer protocol.
  [[nodiscard]] virtual std::vector<std::span<const std::byte>> ranges() const { return {}; }
  [[nodiscard]] int views() const { return views_; }
  [[nodiscard]] int writable_views() const { return writable_views_; }
  void add_view(bool is_writable);
  void remove_view(bool is_writable);
  void freeze_view() { --writable_views_; }

 protected:
  [[noreturn]] virtual void throw_closed() const = 0;
  /// Ends the SDK's object. It may release the GIL.
  virtual void end() noexcept = 0;
  virtual void end_wait() noexcept {}
  void reopen() { is_closed_ = has_ended_ = false; }
  /// For the destructor of a class whose objects may have had views.
  void forget_views();

  bool is_closed_ = false;

 private:
  friend class Use;
  struct Waiter {
    unsigned long thread;
    sem_t turn;
  };

  /// False after the time-out.
  bool enter(Patience& patience);
  bool wait_for_turn(Patience& patience);
  void leave() noexcept;
  void settle() noexcept;

  std::uint32_t fork_count_ = detail::fork_count;
  unsigned long user_ = 0;  // the thread that is in a call
  std::list<Waiter> waiters_;
  int rivals_ = 0;  // as many
  int views_ = 0;
  int writable_views_ = 0;
  bool has_ended_ = false;
};

/// One thread's turn on an object that is open.
class Use {
 public:
  explicit Use(Guarded& object, Seconds timeout = std::nullopt);
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() {
    if (has_turn_) object_.leave();
  }

  /// Calls `call(std::optional<Timeout>)`, which gives a Status, and can be repeated after a time-out.
  template <class Call>
  Status wait(Call call, bool is_large = false) {
    if (!is_large && InSdk::is_vacant()) [[likely]] {
      const Status status = call(Timeout(std::chrono::seconds(0)));
      if (status != Status::timeout || patience_.is_zero()) return status;
    }
    for (;;) {
      try {
        return wait_once(call, &object_.rivals_);
      } catch (const GiveWay&) {
        give_way();
      }
    }
  }
  /// The same for one that cannot be repeated. Other threads wait until it is over.
  template <class Call>
  Status wait_once(Call call, const int* rivals = nullptr) {
    const std::optional<Timeout> rest = patience_.rest();
    Status status = Status::interrupted;
    try {
      const InSdk in_sdk(rivals);
      status = call(rest);
    } catch (const Error& error) {
      if (error.errc() != Errc::interrupted) throw;
    }
    if (status == Status::interrupted && object_.is_closed()) object_.throw_closed();
    return status;
  }

 private:
  void take_turn();
  void give_way();

  Guarded& object_;
  Patience patience_;
  bool has_turn_ = false;
};

/// Every object that has a view.
std::vector<const Guarded*> viewed_objects();

}  // namespace shmbroker::python
