// A client in a process of its own, which the test can run one machine instruction at a time.
//
// It is a forked copy of the test, so the test can hand it a lambda to run: the code lies at the same address
// in both. Such a lambda, called an act, must capture by value only. Between acts the puppet is stopped under
// ptrace. Create puppets before the test opens a session, so that the fork copies no thread of libzmq.
#pragma once

#include <sys/types.h>

#include <array>
#include <new>
#include <type_traits>

#include "acts.hpp"

namespace stepping {

enum class Step {
  instruction,
  system_call,
  finished,  // the act is over
};

class Puppet {
 public:
  Puppet();
  Puppet(const Puppet&) = delete;
  Puppet& operator=(const Puppet&) = delete;
  ~Puppet();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool is_alive() const { return pid_ != 0; }
  /// From start() until finish().
  [[nodiscard]] bool is_running() const { return is_running_; }

  /// Runs the act at full speed, and returns Hands::answer. Throws if the act does.
  template <class Act>
  std::uint64_t run(Act act) {
    start(act);
    return finish();
  }

  /// As run(), but it does not wait. finish() does that.
  template <class Act>
  void start(Act act) {
    load(act);
    is_running_ = true;
    resume();
  }
  std::uint64_t finish();
  /// Stops it in the middle of an act that was started, until resume().
  void pause() const;
  void resume() const;

  /// Leaves it stopped at the beginning of the act, for step().
  template <class Act>
  void begin(Act act) {
    load(act);
    while (!mailbox_->is_acting) step_once();
  }
  Step step();
  /// Of the instruction that comes next after begin() or step().
  [[nodiscard]] std::uintptr_t address() const { return address_; }
  /// In place of many steps: runs at full speed until it is about to execute that address for the given time.
  /// False if the act ends first, or if this machine has no hardware breakpoint to give.
  bool run_to(std::uintptr_t address, std::size_t visits);

  /// Returns when its process is gone.
  void kill();

 private:
  /// The memory that the test and the puppet share. The test touches it only while the puppet is stopped.
  struct Mailbox {
    void (*invoke)(const void* act, Hands& hands) = [](const void*, Hands&) {};
    alignas(std::max_align_t) std::array<std::byte, 64> act{};
    bool is_acting = false;
    std::uint64_t answer = 0;
    std::array<char, 512> error{};
  };

  template <class Act>
  void load(Act act) {
    static_assert(std::is_trivially_copyable_v<Act> && sizeof act <= sizeof mailbox_->act);
    new (mailbox_->act.data()) Act(act);
    mailbox_->invoke = [](const void* copy, Hands& hands) { (*static_cast<const Act*>(copy))(hands); };
  }

  [[noreturn]] void obey() const;
  Step step_once();
  void expect_stop(int signal) const;
  void check_error() const;

  Mailbox* mailbox_ = nullptr;
  pid_t pid_ = 0;
  bool is_running_ = false;
  std::uintptr_t address_ = 0;
};

}  // namespace stepping
