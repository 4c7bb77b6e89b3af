#pragma once

#include "client/base/pollable.hpp"
#include "client/member/endpoint.hpp"

namespace shmbroker::detail {

/// A Pollable in shared memory.
template <class Base>
class OnEndpoint : public Base {
 public:
  OnEndpoint(Client& client, const Opening& opening, Wait wait)
      : endpoint_(client, opening, wait),
        sleeper_(opening.role == proto::Role::creator ? endpoint_.slot().memory_sleeper
                                                      : endpoint_.slot().link_sleeper) {}
  ~OnEndpoint() override { this->leave_watchers(); }

  [[nodiscard]] Endpoint& endpoint() { return endpoint_; }
  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }

  [[nodiscard]] const std::string& subject() const final { return endpoint_.subject(); }
  int wake_fd() final { return endpoint_.wake_set().fd(); }
  void post_notice() final { endpoint_.post_notice(sleeper_, proto::Bell::fifo); }
  void withdraw_notice() noexcept final { endpoint_.withdraw_notice(sleeper_); }
  [[nodiscard]] bool is_interrupted() const final { return endpoint_.client().is_interrupted(); }
  void set_own_interrupt(bool is_set) noexcept final { endpoint_.set_own_interrupt(is_set); }
  [[nodiscard]] bool has_own_interrupt() const final { return endpoint_.has_own_interrupt(); }
  void check() final { endpoint_.check_daemon(Clock::now()); }
  void confirm() noexcept final { endpoint_.set_parting(proto::Parting::closed); }
  void abort() noexcept final { endpoint_.set_parting(proto::Parting::aborted); }
  std::uint64_t queued() final { return endpoint_.count_queued(); }
  [[nodiscard]] Odometer odometer() const final {
    return {&endpoint_.slot().messages, &endpoint_.slot().bytes};
  }
  void set_reminder(const Reminder& reminder) final { endpoint_.set_reminder(reminder); }

 protected:
  Endpoint endpoint_;

 private:
  proto::Word64& sleeper_;
};

}  // namespace shmbroker::detail
