#pragma once

#include <memory>
#include <span>

#include "client/member/client.hpp"
#include "proto/frame.hpp"

namespace shmbroker::detail {

/// The sending half of one link's ZeroMQ connection. It follows the receiver's lead: see Inlet.
class Outlet {
 public:
  /// After the parcels are published, and a fence. False if the receiver still reads the journal.
  bool announce(Client& client, const proto::Journal& journal, const proto::FrameHeader& header,
                std::span<const proto::Parcel> parcels);

 private:
  void connect(Client& client, proto::LinkId link);

  std::unique_ptr<ZmqSocket> socket_;
  std::uint32_t invitation_ = 0;
};

}  // namespace shmbroker::detail
