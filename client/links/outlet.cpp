#include "client/links/outlet.hpp"

#include <cstring>

namespace shmbroker::detail {

proto::Wiring Outlet::follow(Client& client, const proto::Journal& journal) {
  const auto wire = proto::Wire::unpack(journal.slot().wire.load(proto::acquire));
  if (wire.invitation != invitation_) [[unlikely]] {
    invitation_ = wire.invitation;
    socket_.reset();
    if (wire.wiring != proto::Wiring::none) connect(client, journal.link());
  }
  if (wire.wiring != proto::Wiring::accepted) idle_wire_ = wire.pack();
  return socket_ ? wire.wiring : proto::Wiring::none;
}

void Outlet::send(const proto::Journal& journal, const proto::FrameHeader& header, std::size_t count) {
  std::array<std::byte, proto::max_frame_size> frame;  // NOLINT(*-member-init): only what is written is sent
  std::memcpy(frame.data(), &header, sizeof header);
  for (std::size_t index = 0; index < count; ++index) {
    const proto::Parcel parcel = journal.parcel(header.sequence + index);
    std::memcpy(&frame[sizeof header + index * sizeof parcel], &parcel, sizeof parcel);
  }
  socket_->send(std::span(frame).first(sizeof header + count * sizeof(proto::Parcel)));
}

void Outlet::connect(Client& client, proto::LinkId link) {
  try {
    socket_ = std::make_unique<ZmqSocket>(client.zeromq(), ZmqSocket::Kind::push);
    socket_->connect(client.folder().path() + "/" + proto::listener_name(link));
  } catch (const std::system_error&) {
    socket_.reset();  // the link goes on through its journal
  }
}

}  // namespace shmbroker::detail
