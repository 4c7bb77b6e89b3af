// A sender in shared memory. send_run() has the steps of every send. Each pattern fills in two of them: how
// it finds room, and which links get the messages.
#pragma once

#include <span>

#include "client/base/impls.hpp"
#include "client/links/out_links.hpp"
#include "client/member/on_endpoint.hpp"
#include "client/memory/debts.hpp"
#include "client/memory/pool.hpp"

namespace shmbroker::detail {

class LinkSender : public OnEndpoint<SenderImpl> {
 public:
  LinkSender(Client& client, const Opening& opening, Wait wait)
      : OnEndpoint(client, opening, wait), pool_(endpoint_), links_(endpoint_) {}

  Status allocate(std::size_t size, std::size_t alignment, Timeout timeout, Message& message) final;
  Status allocate_batch(std::size_t size, Timeout timeout, std::span<Message> messages) final;
  [[nodiscard]] std::string explain_shortage() const final { return pool_.explain_shortage(); }

  Status send(std::span<Message> messages, Timeout timeout) override;
  Status send_one(Message& message, Timeout timeout) override;
  Result<Message> request(Message& message, Timeout timeout) override;
  Status wait_for_receivers(std::size_t count, Timeout timeout) final;
  Status drain(std::size_t at_most, Timeout timeout) final;
  Status mark(std::uint64_t number, Timeout timeout) final;
  [[nodiscard]] std::uint64_t last_mark() const final { return last_mark_; }
  bool is_ready(Look /*look*/) final { return has_room() && links_.taps().have_room(); }
  void keep_asking() final { pool_.keep_asking(); }
  bool watch_memory(std::size_t size) final;
  Shortfall shortfall() final { return {}; }
  Shortfall finish(std::optional<Timeout> timeout) final;

  [[nodiscard]] Pattern pattern() const final { return endpoint_.opened().pattern; }
  [[nodiscard]] Transport transport() const final { return Transport::shmem; }
  std::size_t receivers() final { return endpoint_.slot().receivers.load(); }
  std::size_t lost_receivers() final {
    return endpoint_.slot().lost_receivers.load() - endpoint_.opened().lost_receivers;
  }
  [[nodiscard]] bool joined_cut_off_stream() const final { return endpoint_.opened().cut_off; }

 protected:
  /// Sends one or more from the front of `run`, which lie in this session, and shortens `run` to those.
  Status send_run(std::span<Message>& run, Deadline& deadline);
  /// Whether make_room would not wait.
  virtual bool has_room() = 0;
  /// Waits until one or more from the front of `run` can be sent, and shortens `run` to those.
  virtual Status make_room(std::span<Message>& run, Deadline& deadline) = 0;
  /// Publishes and announces the run that make_room has just left. It neither waits nor fails.
  virtual void pass_on(std::span<Message> run) = 0;

  /// Whether the link has room, and the message needs neither a copy nor any work on its debts.
  [[nodiscard]] bool can_take_shortcut(const OutLink& link, const Message& message) const {
    const Client& client = endpoint_.client();
    return link.writer.known_room() != 0 && MessageAccess::fields(message).client == &client &&
           !MessageAccess::has(message, indebted) && !client.is_interrupted();
  }
  /// Sends on the only link, if that is all there is to do. `prepare()` comes just before.
  template <class Prepare>
  bool send_by_shortcut(Message& message, Prepare prepare) {
    OutLink* const link = links_.sole();
    if (link == nullptr || !can_take_shortcut(*link, message)) [[unlikely]]
      return false;
    const std::uint32_t clock = link->writer.journal().control().header().clock.load(proto::relaxed);
    if (!link->stopwatch.lets_pass(1, clock)) [[unlikely]]
      return false;
    prepare();
    links_.publish(*link, message, {clock});
    links_.announce(*link);
    return true;
  }
  /// As send, with a shortcut for a message that is timed, or that no side tap wants.
  Status send_other(Message& message, Timeout timeout);

  template <class Attempt>
  Status wait_for_room(Deadline& deadline, Attempt attempt) {
    // Each look takes a cache line from the receiver, which a deep queue can spare for longer.
    const std::span<OutLink> links = links_.open();
    const unsigned pauses =
        links.empty() ? 1 : std::clamp(links.front().writer.journal().capacity() / 2, 1U, 256U);
    links_.await_waking(deadline);
    return endpoint_.wait(proto::Activity::room, deadline, pauses, attempt);
  }

  Pool pool_;
  OutLinks links_;

 private:
  Status allocate_any(std::size_t size, std::size_t alignment, Timeout timeout, Message& message);
  Status serve_taps(std::span<Message>& run, Deadline& deadline);
  Status send_copy(Message& message, Deadline& deadline);

  PiecesUnderWay pieces_;
  std::uint64_t last_mark_ = endpoint_.opened().last_mark;
};

}  // namespace shmbroker::detail
