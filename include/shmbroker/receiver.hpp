#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <shmbroker/export.hpp>
#include <shmbroker/message.hpp>
#include <shmbroker/result.hpp>

namespace shmbroker {
namespace detail {
class ReceiverImpl;
}

/// The receiving end of a channel. It belongs to one thread at a time, and may outlive its Session.
///
/// Status::end_of_stream and Status::peer_lost are reported once; the next call waits for new senders.
/// A call that has to wait throws Errc::daemon_lost if the daemon is gone for good.
class SHMBROKER_API Receiver {
 public:
  Receiver() noexcept = default;
  Receiver(Receiver&& other) noexcept;
  Receiver& operator=(Receiver&& other) noexcept;
  /// Closes. While an exception unwinds it counts in Sender::lost_receivers().
  ~Receiver();

  /// Waits for a message, a mark, the end of the stream or an interrupt. The first message from a region also
  /// waits for the daemon, whatever the time-out; if the region cannot be mapped, the message stays queued.
  /// If the configuration has `rcvTimeoutMs`, receive() and receive_batch() end then with Status::timeout.
  Result<Message> receive();
  Result<Message> try_receive(Timeout timeout);

  /// Waits for one message, then fills the front of `messages` with what is queued, and returns the count.
  /// Whatever `messages` held is released first. Throws Errc::invalid_argument if it has no element.
  Result<std::size_t> receive_batch(std::span<Message> messages);
  Result<std::size_t> try_receive_batch(std::span<Message> messages, Timeout timeout);

  /// With Pattern::request: answers the request that was received last, and does not wait. False if the
  /// requester has gone or timed out; the message is then released. Throws Errc::invalid_argument if no
  /// request is open. A request that is still open at the next receive gives its requester Status::peer_lost.
  bool reply(Message&& message);

  /// How many messages a lossy receiver or a tap has missed, up to the last that it received or further.
  /// Those that `every` leaves out do not count.
  [[nodiscard]] std::uint64_t missed() const;
  /// The number of the last Status::mark. Until the first, that of the mark which this receiver started
  /// behind, or 0.
  [[nodiscard]] std::uint64_t last_mark() const;
  /// For a tap: when the last message that it received was sent, if its sender has noted that.
  [[nodiscard]] std::optional<std::chrono::steady_clock::time_point> last_sent() const;
  /// How many senders the channel has now. Throws Errc::version_mismatch under a daemon of 1.0.0.
  [[nodiscard]] std::size_t senders() const;
  [[nodiscard]] std::uint64_t queued() const;  ///< As Sender::queued().

  /// A descriptor for poll or epoll. It is readable from the time that try_receive may have something to
  /// report until try_receive has returned Status::timeout. Do not read or close it.
  [[nodiscard]] int fd();

  /// Ends every wait of this object alone, and each later one, until resume(). A call that need not wait
  /// still succeeds. Any thread or signal handler may call these two, but not while the object is moved or
  /// closed.
  void interrupt() noexcept;
  void resume() noexcept;

  /// How many receivers have died or aborted during the latest stream, also before this one was opened.
  /// On a network it cannot know, and gives 0.
  [[nodiscard]] std::size_t lost_receivers() const;

  /// Leaves without waiting. What was queued here goes to another receiver, or waits for the next;
  /// on a broadcast it is released.
  void close() noexcept;
  /// As close(), but it counts in Sender::lost_receivers(). What it has received stays its own.
  void abort() noexcept;

 private:
  friend class Poller;
  friend class Session;
  explicit Receiver(detail::ReceiverImpl* impl) noexcept : impl_(impl) {}

  detail::ReceiverImpl* impl_ = nullptr;
};

}  // namespace shmbroker
