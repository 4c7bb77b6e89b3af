#pragma once

#include <memory>

#include "client/member/client.hpp"
#include "proto/frame.hpp"

namespace shmbroker::detail {

/// The sending half of one link's ZeroMQ connection. It follows the receiver's lead: see Inlet.
class Outlet {
 public:
  // These two are for after entries are published, and a fence.
  /// Whether a receiver that is awake needs nothing.
  [[nodiscard]] bool is_idle(const proto::Journal& journal) const {
    return journal.slot().wire.load(proto::relaxed) == idle_wire_;
  }
  /// Connects if it is invited, and tells when to send frames. Wiring::none if that has failed.
  proto::Wiring follow(Client& client, const proto::Journal& journal);

  /// Sends one frame with `count` entries of the journal.
  void send(const proto::Journal& journal, const proto::FrameHeader& header, std::size_t count);

 private:
  void connect(Client& client, proto::LinkId link);

  std::unique_ptr<ZmqSocket> socket_;
  std::uint32_t invitation_ = 0;
  std::uint64_t idle_wire_ = 0;
};

}  // namespace shmbroker::detail
