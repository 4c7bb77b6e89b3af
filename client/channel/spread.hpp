// A Sender or a Receiver over several sub-channels, as if they were the peers of one.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "client/base/impls.hpp"
#include "os/epoll.hpp"

namespace shmbroker::detail {

template <class Base>
class Spread : public Base {
 public:
  explicit Spread(std::vector<std::unique_ptr<Base>> ends);
  ~Spread() override { this->leave_watchers(); }

  [[nodiscard]] const std::string& subject() const final { return ends_.front()->subject(); }
  [[nodiscard]] Pattern pattern() const final { return ends_.front()->pattern(); }
  int wake_fd() final { return wake_.fd(); }
  void post_notice() final;
  void withdraw_notice() noexcept final;
  [[nodiscard]] bool is_interrupted() const final { return ends_.front()->is_interrupted(); }
  void set_own_interrupt(bool is_set) noexcept final;
  [[nodiscard]] bool has_own_interrupt() const final { return ends_.front()->has_own_interrupt(); }
  void check() final;
  void confirm() noexcept final;
  void abort() noexcept final;
  std::uint64_t queued() final;

 protected:
  /// Waits until is_ready().
  Status wait(Deadline& deadline);
  /// The next in turn that is ready, or null.
  Base* next_ready(Look look);

  std::vector<std::unique_ptr<Base>> ends_;
  std::size_t last_ = 0;
  os::Epoll wake_;
};

class SpreadSender final : public Spread<SenderImpl> {
 public:
  using Spread::Spread;

  Status allocate(std::size_t size, std::size_t alignment, Timeout timeout, Message& message) override {
    return allocator().allocate(size, alignment, timeout, message);
  }
  Status allocate_batch(std::size_t size, Timeout timeout, std::span<Message> messages) override {
    return allocator().allocate_batch(size, timeout, messages);
  }
  [[nodiscard]] std::string explain_shortage() const override { return allocator().explain_shortage(); }

  Status send(std::span<Message> messages, Timeout timeout) override;
  Result<Message> request(Message& message, Timeout timeout) override;
  Status wait_for_receivers(std::size_t count, Timeout timeout) override;
  Status drain(std::size_t at_most, Timeout timeout) override;
  Status mark(std::uint64_t number, Timeout timeout) override;
  [[nodiscard]] std::uint64_t last_mark() const override { return ends_.front()->last_mark(); }
  void keep_asking() override { allocator().keep_asking(); }
  bool watch_memory(std::size_t size) override {
    post_notice();
    return allocator().watch_memory(size);
  }
  Shortfall shortfall() override;
  Shortfall finish(std::optional<Timeout> timeout) override;

  [[nodiscard]] Transport transport() const override;
  std::size_t receivers() override;
  std::size_t lost_receivers() override;
  [[nodiscard]] bool joined_cut_off_stream() const override;
  bool is_ready(Look look) override;

 private:
  /// Shared memory suits every transport, so it is preferred.
  [[nodiscard]] SenderImpl& allocator() const;
  Status send_within(Message& message, Deadline& deadline);
};

/// Its stream ends when that of every sub-channel has.
class SpreadReceiver final : public Spread<ReceiverImpl> {
 public:
  using Spread::Spread;

  Status receive(std::span<Message> messages, Timeout timeout, std::size_t& count) override;
  int fd() override;
  bool reply(Message& message) override { return ends_[last_]->reply(message); }
  [[nodiscard]] std::uint64_t missed() override;
  std::size_t senders() override;
  [[nodiscard]] std::optional<Clock::time_point> last_sent() const override {
    return ends_[last_]->last_sent();
  }
  [[nodiscard]] std::size_t lost_receivers() const override;
  bool is_ready(Look look) override;

 private:
  std::vector<bool> ended_ = std::vector<bool>(ends_.size());
  bool any_lost_ = false;
  bool watched_ = false;
};

}  // namespace shmbroker::detail
