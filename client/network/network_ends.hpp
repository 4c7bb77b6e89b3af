// A Sender and a Receiver over any transports::Socket: waiting, time-outs, and the end of the stream.
//
// With end markers, a closing sender waits until nothing is unsent, and then sends each peer a message of a
// magic number, how it ended, its own random id, and how many it sent. A payload that starts with that number
// is escaped. A receiver whose peers have all gone, some with no marker, reports a loss.
#pragma once

#include <set>
#include <system_error>

#include "client/base/impls.hpp"
#include "client/network/membership.hpp"

namespace shmbroker::detail {

struct NetworkPlan {
  std::string subject;
  Transport transport;
  Pattern pattern;
  transports::SocketSettings settings;
  bool has_marker;
  std::uint64_t senders;
  Timeout linger;
  Timeout connect_timeout;
};

enum class Marker : std::uint8_t { closed, aborted, escaped };
constexpr std::string_view marker_magic = "\x89shmbroker\r\n\x1a\x9e\xd7\x01";
using MarkerNumbers = std::array<std::uint64_t, 2>;  // little-endian

template <class Base>
class OnSocket : public Base {
 public:
  OnSocket(std::shared_ptr<Membership> session, NetworkPlan plan, transports::Interest interest);
  ~OnSocket() override { this->leave_watchers(); }

  [[nodiscard]] const std::string& subject() const final { return plan_.subject; }
  [[nodiscard]] Pattern pattern() const final { return plan_.pattern; }
  int wake_fd() final { return wake_.fd(); }
  [[nodiscard]] bool is_interrupted() const final { return interruption_.is_set(); }
  void set_own_interrupt(bool is_set) noexcept final {
    is_set ? own_interruption_.set() : own_interruption_.clear();
  }
  [[nodiscard]] bool has_own_interrupt() const final { return own_interruption_.is_set(); }
  void check() final;
  void confirm() noexcept final { aborted_ = false; }
  void abort() noexcept final { aborted_ = true; }
  [[nodiscard]] Odometer odometer() const final { return {&messages_, &bytes_}; }

 protected:
  /// How often to look although an event should come.
  static constexpr Clock::duration long_tick = std::chrono::milliseconds(500);
  /// How often to look where no event may come.
  static constexpr Clock::duration short_tick = std::chrono::milliseconds(2);

  /// The other end of a pair may take a wake-up away.
  [[nodiscard]] bool shares_socket() const {
    return plan_.settings.type == transports::SocketType::pair && socket_.use_count() > 1;
  }
  /// Calls `attempt` until it is true, at least every `tick`.
  Status wait(transports::Interest interest, Deadline& deadline, Clock::duration tick,
              const std::function<bool()>& attempt);
  /// Puts the subject in front of the socket's errors.
  template <class Call>
  auto with_subject(Call call) const {
    try {
      return call();
    } catch (const Error& error) {
      fail(error.errc(), plan_.subject, error.what());
    } catch (const std::system_error&) {
      rethrow_about(plan_.subject);
    }
  }
  void count_message(std::uint64_t bytes) {
    messages_.store(messages_.load(proto::relaxed) + 1, proto::relaxed);
    bytes_.store(bytes_.load(proto::relaxed) + bytes, proto::relaxed);
  }
  /// Throws unless the message can go out.
  void check_sendable(const Message& message) const;
  /// Until nothing is unsent, or no peer is left to take it.
  Status flush(Deadline& deadline);

  std::shared_ptr<Membership> session_;
  NetworkPlan plan_;
  const Interruption& interruption_;
  Interruption own_interruption_;
  os::Fd port_guard_;
  std::shared_ptr<transports::Socket> socket_;
  transports::Peers peers_;    // as of the last look
  Clock::time_point give_up_;  // on a first connection
  os::Alarm alarm_;
  os::Epoll wake_;
  std::atomic<std::uint64_t> messages_{0};
  std::atomic<std::uint64_t> bytes_{0};
  bool aborted_ = true;  // until the open is confirmed
};

class NetworkSender final : public OnSocket<SenderImpl> {
 public:
  NetworkSender(std::shared_ptr<Membership> session, NetworkPlan plan)
      : OnSocket(std::move(session), std::move(plan), transports::Interest::sending),
        lost_before_(socket_->losses().messages) {}

  Status allocate(std::size_t size, std::size_t alignment, Timeout timeout, Message& message) override;
  Status allocate_batch(std::size_t size, Timeout timeout, std::span<Message> messages) override;
  [[nodiscard]] std::string explain_shortage() const override { return {}; }

  Status send(std::span<Message> messages, Timeout timeout) override;
  Result<Message> request(Message& message, Timeout timeout) override;
  Status wait_for_receivers(std::size_t count, Timeout timeout) override;
  Status drain(std::size_t at_most, Timeout timeout) override;
  Status mark(std::uint64_t /*number*/, Timeout /*timeout*/) override {
    throw_needs_shmem(subject(), "marks");
  }
  Shortfall shortfall() override;
  Shortfall finish(std::optional<Timeout> timeout) override;

  [[nodiscard]] Transport transport() const override { return plan_.transport; }
  std::size_t receivers() override { return (peers_ = socket_->peers()).connected(); }
  std::size_t lost_receivers() override;
  [[nodiscard]] bool joined_cut_off_stream() const override { return false; }
  bool is_ready(Look look) override;
  void post_notice() override;
  void withdraw_notice() noexcept override;

 private:
  Status send_within(Message& message, Deadline& deadline);
  Shortfall hand_over_all(Deadline& deadline);
  void mark_end(Deadline& deadline);

  std::uint64_t lost_before_;  // by an earlier sender on the socket of a pair
  std::uint64_t sent_ = 0;
  std::uint64_t losses_ = 0;
  bool is_held_back_ = false;  // its last send did not go
  /// A broadcast always claims to have room, so after a refusal it counts as full until then.
  Clock::time_point full_until_{};
};

class NetworkReceiver final : public OnSocket<ReceiverImpl> {
 public:
  NetworkReceiver(std::shared_ptr<Membership> session, NetworkPlan plan, std::size_t alignment)
      : OnSocket(std::move(session), std::move(plan), transports::Interest::receiving),
        alignment_(alignment) {}
  ~NetworkReceiver() override;

  Status receive(std::span<Message> messages, Timeout timeout, std::size_t& count) override;
  int fd() override;
  bool reply(Message& message) override;
  [[nodiscard]] std::uint64_t missed() override { return missed_; }
  std::size_t senders() override;
  [[nodiscard]] std::size_t lost_receivers() const override { return 0; }
  bool is_ready(Look look) override;
  void post_notice() override {}
  void withdraw_notice() noexcept override {}

 private:
  /// Whether `next_` is filled.
  bool fetch();
  /// Takes note of a marker and empties it, or takes the escape off a payload.
  void unmark(Message& message);
  /// After a look at the peers, and a fetch that found nothing.
  bool is_at_end();
  Status report_end();

  std::size_t alignment_;
  Message next_;
  std::exception_ptr failure_;        // from behind the messages of a batch
  std::set<std::uint64_t> ended_;     // the senders whose marker came, since the last end
  std::set<std::uint64_t> reported_;  // those of the stream before, since a marker may come twice
  bool any_aborted_ = false;
  std::uint64_t received_ = 0;   // since the last end
  std::uint64_t announced_ = 0;  // by the markers of those senders
  std::uint64_t missed_ = 0;
  std::uint64_t accounted_ = 0;  // peers that belong to earlier streams
  Clock::time_point lost_at_ = Clock::time_point::max();
  bool is_alarm_set_ = false;
  bool owes_reply_ = false;
  bool watched_ = false;
};

}  // namespace shmbroker::detail
