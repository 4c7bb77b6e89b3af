// The sender of a queue: each message goes to the next link in turn that has room.
#pragma once

#include <span>
#include <vector>

#include "client/links/link_end.hpp"
#include "client/links/outlet.hpp"
#include "client/memory/pool.hpp"

namespace shmbroker::detail {

class QueueSender {
 public:
  QueueSender(Client& client, const proto::Open& request, Wait wait)
      : endpoint_(client, request, wait), pool_(endpoint_) {}

  [[nodiscard]] const Birth& birth() const { return endpoint_.birth(); }
  [[nodiscard]] Endpoint& endpoint() { return endpoint_; }
  [[nodiscard]] Pool& pool() { return pool_; }

  Status send(std::span<Message> messages, Timeout timeout);
  Status wait_for_receivers(std::size_t count, Timeout timeout);
  Status drain(std::size_t at_most, Timeout timeout);

 private:
  struct OutLink {
    HeldEnd end;
    proto::JournalWriter writer;
    Outlet outlet{};
  };

  void check_sendable(Message& message) const;
  /// Sends from the front of `messages` on one link, and returns how many.
  std::size_t send_some(std::span<Message> messages);
  void publish(OutLink& link, std::span<Message> messages);
  void refresh();

  Endpoint endpoint_;
  Pool pool_;
  std::vector<OutLink> links_;
  std::vector<OutLink> retired_;  // kept while they hold messages, for drain()
  std::size_t next_ = 0;
  std::uint32_t order_ = 0;
  std::array<proto::Parcel, proto::max_frame_parcels> parcels_{};
};

}  // namespace shmbroker::detail
