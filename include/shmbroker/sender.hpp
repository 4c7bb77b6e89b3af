#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <string>

#include <shmbroker/export.hpp>
#include <shmbroker/message.hpp>
#include <shmbroker/options.hpp>
#include <shmbroker/result.hpp>

namespace shmbroker {
namespace detail {
class SenderImpl;
}

/// The sending end of a channel. It belongs to one thread at a time, and may outlive its Session.
///
/// Each blocking call has a `try_` twin that returns Status::timeout or Status::interrupted. The blocking
/// calls, but for request(), throw Errc::interrupted instead. A call that has to wait throws
/// Errc::daemon_lost if the daemon is gone for good. docs/transports.md says what differs on a network, where
/// close() waits.
class SHMBROKER_API Sender {
 public:
  Sender() noexcept = default;
  Sender(Sender&& other) noexcept;
  Sender& operator=(Sender&& other) noexcept;
  /// Closes. While an exception unwinds it aborts instead.
  ~Sender();

  /// Memory that suits this channel. Waits while it is in use. The content is undefined.
  /// Throws Errc::too_large at once if it can never fit, and Errc::limit_exceeded past a quota.
  [[nodiscard]] Message allocate(std::size_t size);
  Result<Message> try_allocate(std::size_t size, Timeout timeout);
  /// `alignment` is a power of two up to 2 MiB, and holds in every process. Without it, it is 64.
  [[nodiscard]] Message allocate(std::size_t size, std::align_val_t alignment);
  Result<Message> try_allocate(std::size_t size, std::align_val_t alignment, Timeout timeout);

  /// Fills every element with a message of `size` bytes, or leaves every one empty.
  /// While memory is short it gives its part back now and then, so that two batches cannot block each other.
  void allocate_batch(std::size_t size, std::span<Message> messages);
  Status try_allocate_batch(std::size_t size, std::span<Message> messages, Timeout timeout);

  /// Why the last try_allocate timed out, with the figures and the remedy.
  [[nodiscard]] std::string explain_shortage() const;

  /// Waits while the channel is full. Once it returns, the message is delivered even if this process dies.
  /// Any message can be sent on, and is copied if it must be. On failure the message stays the caller's.
  /// A broadcast waits for room at every lossless receiver, so that a time-out reaches nobody.
  /// Throws Errc::invalid_argument for an empty message, or with Pattern::request.
  /// If the configuration has `sndTimeoutMs`, send() and send_batch() end then with Errc::timeout.
  void send(Message&& message);
  Status try_send(Message& message, Timeout timeout);

  /// Sends in order, and empties each element that was sent. On failure the others stay the caller's.
  void send_batch(std::span<Message> messages);
  Status try_send_batch(std::span<Message> messages, Timeout timeout);

  /// With Pattern::request, in place of send: waits for the reply. Status::peer_lost means that the receiver
  /// died, closed or went on without replying, or that the last one has died and none has come since. After a
  /// time-out, a request that no receiver has taken is void, and a late reply is dropped. `message`
  /// stays the caller's if it was never queued. Throws Errc::invalid_argument with another pattern.
  Result<Message> request(Message&& message);
  Result<Message> try_request(Message& message, Timeout timeout);

  /// Ends a run: receivers that ask for marks get `number` after all that this sender has sent, and before
  /// all that it sends next. Every sender of the channel has to set each mark, or leave. docs/runs.md has the
  /// rules. It waits for the daemon, and while it is 1,024 marks ahead of a receiver. Once it returns, the
  /// mark is set even if this process dies. Throws Errc::invalid_argument with Pattern::request,
  /// Errc::conflict on a network, and Errc::version_mismatch if the daemon or another sender of the channel
  /// is of release 1.0.0.
  void mark(std::uint64_t number);
  Status try_mark(std::uint64_t number, Timeout timeout);
  /// The last that it has set. Until the first, that of the mark which this sender started behind, or 0.
  [[nodiscard]] std::uint64_t last_mark() const;

  /// A descriptor for poll or epoll. It is readable while a send may succeed, until a try_send or a
  /// try_allocate has timed out, and again once that call may succeed. From this call on, the daemon goes on
  /// looking for memory after a try_allocate has timed out. Do not read or close it, and do not also put the
  /// sender into a Poller.
  [[nodiscard]] int fd();

  /// Ends every wait of this object alone, and each later one, until resume(). A call that need not wait
  /// still succeeds. Any thread or signal handler may call these two, but not while the object is moved or
  /// closed.
  void interrupt() noexcept;
  void resume() noexcept;

  /// Waits until the channel has `count` receivers. Lossy ones count, and taps do not.
  void wait_for_receivers(std::size_t count);
  Status try_wait_for_receivers(std::size_t count, Timeout timeout);

  /// Waits until lossless receivers have taken all but `at_most` of the messages that this sender has sent.
  void drain(std::size_t at_most = 0);
  Status try_drain(std::size_t at_most, Timeout timeout);

  [[nodiscard]] Pattern pattern() const;
  [[nodiscard]] Transport transport() const;  ///< Of the first sub-channel that is on a network, else shmem.
  [[nodiscard]] std::size_t receivers() const;  ///< How many the channel has now.
  /// Whether a send would succeed at once.
  [[nodiscard]] bool has_room() const;
  /// How many messages of all senders wait in the channel. On a broadcast, each lossless receiver's count.
  /// Throws Errc::conflict on a network, and Errc::version_mismatch under a daemon of 1.0.0.
  [[nodiscard]] std::uint64_t queued() const;
  /// How many receivers have died or aborted since this sender was opened.
  [[nodiscard]] std::size_t lost_receivers() const;
  /// Whether the stream that this sender joined had lost a sender, and so will end with Status::peer_lost.
  [[nodiscard]] bool joined_cut_off_stream() const;

  /// As close(), and says whether every message was handed over. In shared memory that is so once `send` has
  /// returned, unless the session has ended. On a network it waits that long for peers to take what was sent.
  /// Status::peer_lost means that a peer left too soon. The sender is closed whatever the outcome.
  Status finish(Timeout timeout);
  /// How many messages were not handed over although `send` returned, so far or, once this sender is closed,
  /// in all. docs/transports.md says how exact that is on each transport.
  [[nodiscard]] std::uint64_t undelivered() const;
  /// Why they were not, or why finish() failed, with the remedy. Empty if nothing is known to be lost.
  [[nodiscard]] std::string explain_loss() const;

  /// Ends this sender's stream without waiting. What was sent stays queued.
  void close() noexcept;
  /// As close(), but receivers get Status::peer_lost in place of Status::end_of_stream.
  void abort() noexcept;

 private:
  friend class Poller;
  friend class Session;
  explicit Sender(detail::SenderImpl* impl) noexcept : impl_(impl) {}

  detail::SenderImpl* impl_ = nullptr;
};

}  // namespace shmbroker
