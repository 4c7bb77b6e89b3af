// What stays behind a closed Sender that fell short, so that the program can still ask by how much.
#pragma once

#include "client/base/errors.hpp"
#include "client/base/impls.hpp"

namespace shmbroker::detail {

class ClosedSender final : public SenderImpl {
 public:
  explicit ClosedSender(Shortfall shortfall) : shortfall_(std::move(shortfall)) {}

  Shortfall shortfall() override { return shortfall_; }
  Shortfall finish(std::optional<Timeout> timeout) override {
    if (timeout) refuse();
    return shortfall_;
  }
  void withdraw_notice() noexcept override {}
  void set_own_interrupt(bool /*is_set*/) noexcept override {}
  void confirm() noexcept override {}
  void abort() noexcept override {}

  // NOLINTBEGIN(readability-named-parameter)
  Status allocate(std::size_t, std::size_t, Timeout, Message&) override { refuse(); }
  Status allocate_batch(std::size_t, Timeout, std::span<Message>) override { refuse(); }
  Status send(std::span<Message>, Timeout) override { refuse(); }
  Result<Message> request(Message&, Timeout) override { refuse(); }
  Status wait_for_receivers(std::size_t, Timeout) override { refuse(); }
  Status drain(std::size_t, Timeout) override { refuse(); }
  Status mark(std::uint64_t, Timeout) override { refuse(); }
  bool is_ready(Look) override { refuse(); }
  // NOLINTEND(readability-named-parameter)
  [[nodiscard]] std::string explain_shortage() const override { refuse(); }
  [[nodiscard]] Pattern pattern() const override { refuse(); }
  [[nodiscard]] Transport transport() const override { refuse(); }
  std::size_t receivers() override { refuse(); }
  std::size_t lost_receivers() override { refuse(); }
  [[nodiscard]] bool joined_cut_off_stream() const override { refuse(); }
  [[nodiscard]] const std::string& subject() const override { refuse(); }
  int wake_fd() override { refuse(); }
  void post_notice() override { refuse(); }
  [[nodiscard]] bool is_interrupted() const override { refuse(); }
  [[nodiscard]] bool has_own_interrupt() const override { refuse(); }
  void check() override { refuse(); }

 private:
  [[noreturn]] static void refuse() { throw_closed("Sender"); }

  Shortfall shortfall_;
};

}  // namespace shmbroker::detail
