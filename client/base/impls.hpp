// What every transport gives a Sender and a Receiver. The public headers say what the calls do.
#pragma once

#include <span>

#include <shmbroker/options.hpp>

#include "client/base/pollable.hpp"

namespace shmbroker::detail {

/// What a sender has failed to hand over.
struct Shortfall {
  Status status = Status::ok;
  std::uint64_t messages = 0;
  std::string cause{};
};

class SenderImpl : public Pollable {
 public:
  /// `message` is empty.
  virtual Status allocate(std::size_t size, std::size_t alignment, Timeout timeout, Message& message) = 0;
  virtual Status allocate_batch(std::size_t size, Timeout timeout, std::span<Message> messages) = 0;
  [[nodiscard]] virtual std::string explain_shortage() const = 0;

  virtual Status send(std::span<Message> messages, Timeout timeout) = 0;
  /// A shorter way to the same.
  virtual Status send_one(Message& message, Timeout timeout) { return send({&message, 1}, timeout); }
  virtual Result<Message> request(Message& message, Timeout timeout) = 0;
  virtual Status wait_for_receivers(std::size_t count, Timeout timeout) = 0;
  virtual Status drain(std::size_t at_most, Timeout timeout) = 0;
  virtual Status mark(std::uint64_t number, Timeout timeout) = 0;
  [[nodiscard]] virtual std::uint64_t last_mark() const { return 0; }
  /// So far.
  virtual Shortfall shortfall() = 0;
  /// The last call before the destructor. With no time-out, the channel's `linger` applies.
  virtual Shortfall finish(std::optional<Timeout> timeout) = 0;

  [[nodiscard]] virtual Pattern pattern() const = 0;
  [[nodiscard]] virtual Transport transport() const = 0;
  virtual std::size_t receivers() = 0;
  virtual std::size_t lost_receivers() = 0;
  [[nodiscard]] virtual bool joined_cut_off_stream() const = 0;

  /// From now on, a request for memory stands after its time-out.
  virtual void keep_asking() {}
  /// Posts a notice for wake_fd(), and tells whether an allocation of that size may succeed.
  virtual bool watch_memory(std::size_t /*size*/) { return true; }
  /// As rest(), after an allocation that timed out.
  void rest_for_memory(std::size_t size) {
    rest_unless([&] { return watch_memory(size); });
  }
};

class ReceiverImpl : public Pollable {
 public:
  /// `messages` are empty, and there is at least one. With Status::ok, `count` of them are filled.
  virtual Status receive(std::span<Message> messages, Timeout timeout, std::size_t& count) = 0;
  /// A shorter way to the same.
  virtual Status receive_one(Message& message, Timeout timeout) {
    std::size_t count = 0;
    return receive({&message, 1}, timeout, count);
  }
  virtual int fd() = 0;
  /// The pattern is request.
  virtual bool reply(Message& message) = 0;

  [[nodiscard]] virtual Pattern pattern() const = 0;
  [[nodiscard]] virtual std::uint64_t missed() = 0;
  [[nodiscard]] virtual std::size_t lost_receivers() const = 0;
  virtual std::size_t senders() = 0;
  [[nodiscard]] virtual std::uint64_t last_mark() const { return 0; }
  [[nodiscard]] virtual std::optional<Clock::time_point> last_sent() const { return std::nullopt; }
};

}  // namespace shmbroker::detail
