// What senders, receivers and allocators have in common: a slot in control memory, and the way they wait.
//
// A sleeper posts its notice, fences, and looks once more. A waker writes, fences, and reads the notice.
// Only the sleeper clears it. A sleep is cut short twice a second to ask the kernel whether the daemon still
// exists, since the SDK has no thread that could notice.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <thread>

#include "client/base/pollable.hpp"
#include "client/base/processor.hpp"
#include "client/member/client.hpp"
#include "client/member/naps.hpp"
#include "client/member/wake_set.hpp"
#include "proto/crash_point.hpp"

namespace shmbroker::detail {

/// The daemon's reply, for an Endpoint to be made of at once.
struct Opening {
  proto::Role role;
  std::string subject;
  proto::Opened opened;
  bool in_order = false;  // see ChannelOptions
};
Opening open_endpoint(Client& client, const proto::Open& request, const std::string& subject);

class Endpoint {
 public:
  /// What a peer may need to wake, by way of ZeroMQ on a busy host.
  static constexpr std::chrono::microseconds longest_waking{250};

  Endpoint(Client& client, const Opening& opening, Wait wait);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  /// Parts. From then on the daemon may give the slot, the links and the leases to others.
  ~Endpoint();

  [[nodiscard]] Client& client() const { return *client_; }
  [[nodiscard]] proto::EndpointSlot& slot() const { return *slot_; }
  [[nodiscard]] const proto::Opened& opened() const { return opened_; }
  [[nodiscard]] const std::string& subject() const { return subject_; }
  [[nodiscard]] bool is_in_order() const { return is_in_order_; }
  /// How many messages wait in the whole channel for lossless receivers.
  [[nodiscard]] std::uint64_t count_queued() const;

  void set_parting(proto::Parting parting) { parting_ = parting; }
  [[nodiscard]] proto::Parting parting() const { return parting_; }

  /// It ends waits, and fails no call. Async-signal-safe.
  void set_own_interrupt(bool is_set) noexcept;
  [[nodiscard]] bool has_own_interrupt() const { return has_own_interrupt_.load(proto::relaxed); }

  // References to the client for messages. They are taken in bulk, so that most cost no atomic operation.
  void take_references(std::uint64_t count) {
    if (spare_references_ < count) [[unlikely]] {
      const std::uint64_t more = count + (is_inner_ ? 0 : 4096);
      client_->retain(more);
      spare_references_ += more;
    }
    spare_references_ -= count;
  }
  /// Ahead of that many single ones, which the caller must then take.
  void expect_references(std::uint64_t count) {
    take_references(count);
    spare_references_ += count;
  }
  void keep_references(std::uint64_t count) {
    is_inner_ ? client_->drop(count) : void(spare_references_ += count);
  }

  /// For monitoring. Nobody else writes that cache line, or reads it often.
  void count_message(std::uint64_t bytes) { count_messages(1, bytes); }
  void count_messages(std::uint64_t count, std::uint64_t bytes) {
    proto::EndpointSlot& slot = *slot_;
    slot.messages.store(slot.messages.load(proto::relaxed) + count, proto::relaxed);
    slot.bytes.store(slot.bytes.load(proto::relaxed) + bytes, proto::relaxed);
  }

  void count_discarded(std::uint64_t count) {
    if (client_->daemon_can(proto::Capability::discards)) slot_->discarded.fetch_add(count, proto::relaxed);
  }

  [[nodiscard]] bool has_changed() const { return slot_->epoch.load(proto::acquire) != epoch_; }
  /// Before reading what changed. Throws if the session has been ended.
  void note_change();

  /// From then on a wait for a message sleeps on this, not on the futex.
  WakeSet& wake_set();
  void set_polled() { is_polled_ = true; }
  /// One that stands for the user's poll stays.
  void withdraw_notice(proto::Word64& sleeper) const {
    if (!is_polled_) sleeper.store(0, proto::relaxed);
  }
  /// Leaves a notice standing for a sleep in the user's own poll.
  void post_notice(proto::Word64& sleeper, proto::Bell bell);

  /// Also gives a pending cancellation of this thread its turn.
  void check_daemon(Clock::time_point now);
  void set_reminder(const Reminder& reminder) { reminder_ = reminder; }

  /// For one that sends or awaits a frame for every handle. Its waits leave the core to libzmq's thread.
  void yield_to_zeromq() { yields_ = true; }
  [[nodiscard]] bool yields() const { return yields_; }
  /// Whether a wait would start by spinning.
  [[nodiscard]] bool spins() const { return spin_time_ != Clock::duration::zero(); }

  /// Has the next wait spin for as long as any does. False with Wait::block, where none does.
  bool expect_work() {
    if (wait_ != Wait::block) spin_time_ = longest_spin;
    return spins();
  }

  /// Calls `attempt(Look)` until it is true. `pauses` spaces the attempts while it spins.
  template <class Attempt>
  Status wait(proto::Activity activity, Deadline& deadline, unsigned pauses, Attempt attempt) {
    const Waiting waiting(*this, activity);
    // After a yield the scheduler prefers libzmq's thread, which then takes the core for every single frame.
    // So a sender that has filled its queue does not yield, and sleeps if it may.
    const bool yields = yields_ && activity != proto::Activity::room;
    if (!deadline.is_immediate() && yields == yields_ && spin(deadline, pauses, yields, attempt))
      return Status::ok;
    if (shares_core_ && !deadline.is_immediate()) {
      give_way();
      if (attempt(Look::quick)) return Status::ok;
    }
    naps_.begin_wait();
    for (bool woken = false;; woken = true) {
      if (client_->is_interrupted()) return Status::interrupted;
      if (has_own_interrupt()) return attempt(Look::thorough) ? Status::ok : Status::interrupted;
      const Clock::time_point now = Clock::now();
      const bool expired = deadline.is_immediate() || now >= deadline.time();
      if (expired || now >= next_check_) {
        if (attempt(Look::thorough)) return Status::ok;
        if (now >= next_check_ || !deadline.is_immediate() || is_polled_) check_daemon(now);
        if (expired) return Status::timeout;
      }
      if (wait_ == Wait::spin && !naps_.is_due(now)) {
        if (spin(deadline, pauses, yields, attempt)) return Status::ok;
        os::run_wait_check();
        continue;
      }
      const std::uint32_t futex = prepare_sleep(waiting);
      if (attempt(Look::before_sleep)) {
        vain_spins_ = 0;  // the peer is running
        spin_longer();
        return Status::ok;
      }
      if (woken) check_daemon(now);  // for nothing, it seems, which is what the daemon's end looks like
      const Clock::time_point latest = wait_ == Wait::spin ? now + Naps::length : next_check_;
      sleep(waiting, futex, std::min(deadline.time(), latest), now);
      if (attempt(Look::quick)) return Status::ok;
      naps_.note_vain();
    }
  }

 private:
  /// Shows the activity to shmctl, and withdraws the notice, for the time of one wait.
  class Waiting {
   public:
    Waiting(Endpoint& endpoint, proto::Activity activity);
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
    ~Waiting();

    proto::Word64& sleeper;
    const proto::Bell bell;

   private:
    proto::EndpointSlot& slot_;
    const WakeSet* bereft_;  // somebody sleeps on it, with a notice that this wait takes away
  };

  template <class Attempt>
  bool spin(Deadline& deadline, unsigned pauses, bool yields, Attempt& attempt) {
    if (!spins()) return false;
    const Clock::duration time = spin_time_;
    if (time > longest_spin) {  // a trial, in which libzmq's thread has to wake the peer
      yields = true;
      spin_time_ = longest_spin;
    }
    // The clock is first read after a round, so that a short wait does not pay for it.
    std::optional<Clock::time_point> end;
    do {
      for (unsigned paused = 0; paused < 64; paused += yields ? std::max(pauses, 8U) : pauses) {
        if (yields) {
          std::this_thread::yield();
        } else {
          for (unsigned pause = 0; pause < pauses; ++pause) relax_cpu();
        }
        if (attempt(Look::quick)) {
          vain_spins_ = 0;
          return true;
        }
      }
      if (!end) end = std::min(deadline.time(), Clock::now() + time);
    } while (!client_->is_interrupted() && !has_own_interrupt() && Clock::now() < *end);
    spin_shorter();
    return false;
  }

  [[nodiscard]] bool has_had_peer() const;
  void give_way();
  void spin_longer();
  void spin_shorter();
  std::uint32_t prepare_sleep(const Waiting& waiting);
  void sleep(const Waiting& waiting, std::uint32_t futex, Clock::time_point until, Clock::time_point now);

  static constexpr std::chrono::microseconds shortest_spin{2};
  static constexpr std::chrono::microseconds longest_spin{32};

  Client* client_;
  proto::Role role_;
  bool is_inner_;  // the client owns it, so it must not keep the client
  bool is_in_order_;
  std::string subject_;
  proto::Opened opened_;
  proto::EndpointSlot* slot_;
  std::uint32_t epoch_;
  std::uint64_t spare_references_ = 0;
  Wait wait_;
  bool yields_ = false;
  Clock::duration spin_time_;
  std::uint32_t vain_spins_ = 0;  // in a row
  std::uint32_t short_sleeps_ = 0;
  bool shares_core_ = false;  // with its peer, it seems
  Clock::time_point no_yield_until_{};
  Naps naps_;
  Clock::time_point next_check_{};
  Reminder reminder_;
  std::uint32_t sleeps_ = 0;
  std::optional<WakeSet> wake_set_;
  std::atomic<const WakeSet*> shared_wake_set_{nullptr};  // the same, for other threads
  std::atomic<bool> has_own_interrupt_{false};
  bool is_polled_ = false;  // the user sleeps on that, and calls only when woken
  proto::Parting parting_ = proto::Parting::closed;
};

}  // namespace shmbroker::detail
