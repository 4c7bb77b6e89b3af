// A sender and its links. By itself it serves a queue: each message goes to the next link in turn that has
// room.
#pragma once

#include <span>
#include <vector>

#include "client/channel/pollable.hpp"
#include "client/links/link_end.hpp"
#include "client/links/outlet.hpp"
#include "client/memory/pool.hpp"

namespace shmbroker::detail {

class SenderImpl : public Pollable {
 public:
  SenderImpl(Client& client, const Opening& opening, Wait wait)
      : Pollable(client, opening, wait), pool_(endpoint_) {}

  [[nodiscard]] Pool& pool() { return pool_; }

  virtual Status send(std::span<Message> messages, Timeout timeout);
  virtual Result<Message> request(Message& message, Timeout timeout);
  Status wait_for_receivers(std::size_t count, Timeout timeout);
  Status drain(std::size_t at_most, Timeout timeout);
  bool is_ready(Look look) override;

 protected:
  struct OutLink {
    HeldEnd end;
    proto::JournalWriter writer;
    bool lossy = false;
    Outlet outlet{};
  };

  Status send_in_turn(std::span<Message> messages, Deadline& deadline);

  template <class Attempt>
  Status wait_for_room(Deadline& deadline, Attempt attempt) {
    // Each look takes a cache line from the receiver, which a deep queue can spare for longer.
    const unsigned pauses =
        links_.empty() ? 1 : std::clamp(links_.front().writer.journal().capacity() / 4, 1U, 64U);
    return endpoint_.wait(proto::Activity::room, deadline, pauses, attempt);
  }

  /// Passes on the message itself, as the next of a run.
  proto::Parcel publish(OutLink& link, Message& message) {
    const proto::Extras extras = MessageAccess::extras(message);
    const proto::Parcel parcel = link.writer.publish(MessageAccess::handle(message), extras, order_++);
    endpoint_.count_message(extras.size);
    MessageAccess::forget(message, endpoint_);
    return parcel;
  }
  /// Tells the receiver of a run that was published, whose parcels are the first of `parcels_`.
  void announce(OutLink& link, std::size_t count);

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
  std::size_t send_some(std::span<Message> messages);
  void refresh();

  std::vector<OutLink> retired_;  // kept while they hold messages, for drain()
};

}  // namespace shmbroker::detail
