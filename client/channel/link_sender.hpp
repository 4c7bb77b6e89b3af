// A sender and its links. By itself it serves a queue: each message goes to the next link in turn that has
// room.
#pragma once

#include <span>
#include <vector>

#include "client/channel/on_endpoint.hpp"
#include "client/links/link_end.hpp"
#include "client/links/outlet.hpp"
#include "client/memory/pool.hpp"

namespace shmbroker::detail {

class LinkSender : public OnEndpoint<SenderImpl> {
 public:
  LinkSender(Client& client, const Opening& opening, Wait wait)
      : OnEndpoint(client, opening, wait), pool_(endpoint_) {}

  Status allocate(std::size_t size, std::size_t alignment, Timeout timeout, Message& message) final;
  Status allocate_batch(std::size_t size, Timeout timeout, std::span<Message> messages) final;
  [[nodiscard]] std::string explain_shortage() const final { return pool_.explain_shortage(); }

  Status send(std::span<Message> messages, Timeout timeout) override;
  Status send_one(Message& message, Timeout timeout) final;
  Result<Message> request(Message& message, Timeout timeout) override;
  Status wait_for_receivers(std::size_t count, Timeout timeout) final;
  Status drain(std::size_t at_most, Timeout timeout) final;

  [[nodiscard]] Pattern pattern() const final { return endpoint_.opened().pattern; }
  [[nodiscard]] Transport transport() const final { return Transport::shmem; }
  std::size_t receivers() final { return endpoint_.slot().receivers.load(); }
  std::size_t lost_receivers() final {
    return endpoint_.slot().lost_receivers.load() - endpoint_.opened().lost_receivers;
  }
  [[nodiscard]] bool joined_cut_off_stream() const final { return endpoint_.opened().cut_off; }
  bool is_ready(Look look) override;

 protected:
  struct OutLink {
    HeldEnd end;
    proto::JournalWriter writer;
    bool lossy = false;
    Outlet outlet{};
    bool is_crowded = false;  // the last look found little room
  };

  /// Sends messages that lie in this session.
  virtual Status send_own(std::span<Message> messages, Deadline& deadline);

  template <class Attempt>
  Status wait_for_room(Deadline& deadline, Attempt attempt) {
    // Each look takes a cache line from the receiver, which a deep queue can spare for longer.
    const unsigned pauses =
        links_.empty() ? 1 : std::clamp(links_.front().writer.journal().capacity() / 4, 1U, 256U);
    return endpoint_.wait(proto::Activity::room, deadline, pauses, attempt);
  }

  /// Passes on the message itself, as the next of a run.
  proto::Parcel publish(OutLink& link, Message& message) {
    const proto::Extras extras = MessageAccess::extras(message);
    const proto::Parcel parcel = link.writer.publish(MessageAccess::handle(message), extras, order_++);
    endpoint_.count_message(extras.size);
    MessageAccess::forget(message, endpoint_);
    prefetch_entry(link.writer);
    return parcel;
  }
  /// Tells the receiver of a run that was published, whose parcels are the first of `parcels_`.
  void announce(OutLink& link, std::size_t count) {
    proto::fence();  // pairs with the receiver's after it posts a notice or changes the wire
    if (endpoint_.opened().link == Link::ring || !announce_by_frame(link, count))
      link.end.wake_other(endpoint_.client());
  }

  void refresh_if_due() {
    // A retired link is looked at now and then, since nothing announces that it has drained.
    if (endpoint_.has_changed() || (!retired_.empty() && order_ % 64 == 0)) [[unlikely]]
      refresh();
  }

  Pool pool_;
  std::vector<OutLink> links_;
  std::size_t next_ = 0;  // the link that was used last
  std::uint32_t order_ = 0;
  std::array<proto::Parcel, proto::max_frame_parcels> parcels_{};

 private:
  /// Sends from the front of `messages` on one link, and returns how many.
  std::size_t send_some(std::span<Message> messages, bool spares_receiver);
  bool announce_by_frame(OutLink& link, std::size_t count);
  void refresh();

  void publish_run(OutLink& link, std::span<Message> messages);

  static void prefetch_entry(const proto::JournalWriter& writer) {
    constexpr std::uint64_t ahead = 16;
    // Past the known room lie the entries that the receiver reads next.
    if (writer.known_room() > ahead + 1) prefetch_for_write(&writer.journal().entry(writer.head() + ahead));
  }

  std::vector<OutLink> retired_;  // kept while they hold messages, for drain()
  OutLink* sole_link_ = nullptr;  // of a queue, if it has one and none is retired
};

}  // namespace shmbroker::detail
