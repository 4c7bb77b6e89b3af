#include "client/links/outlet.hpp"

#include <cstring>

namespace shmbroker::detail {

bool Outlet::announce(Client& client, const proto::Journal& journal, const proto::FrameHeader& header,
                      std::span<const proto::Parcel> parcels) {
  const auto wire = proto::Wire::unpack(journal.slot().wire.load(proto::acquire));
  if (wire.invitation != invitation_) [[unlikely]] {
    invitation_ = wire.invitation;
    socket_.reset();
    if (wire.wiring != proto::Wiring::none) connect(client, journal.link());
  }
  if (wire.wiring != proto::Wiring::accepted || !socket_) return false;
  std::array<std::byte, proto::max_frame_size> frame;  // NOLINT(*-member-init): only what is written is sent
  std::memcpy(frame.data(), &header, sizeof header);
  std::memcpy(&frame[sizeof header], parcels.data(), parcels.size_bytes());
  socket_->send(std::span(frame).first(sizeof header + parcels.size_bytes()));
  return true;
}

void Outlet::connect(Client& client, proto::LinkId link) {
  try {
    socket_ = std::make_unique<ZmqSocket>(client.zeromq(), ZmqSocket::Kind::push, client.folder());
    socket_->connect(client.folder().path() + "/" + proto::listener_name(link));
  } catch (const std::system_error&) {
    socket_.reset();  // the link goes on through its journal
  }
}

}  // namespace shmbroker::detail
