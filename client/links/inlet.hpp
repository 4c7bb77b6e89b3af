// The receiving half of a receiver's ZeroMQ connections: one PULL socket, with a listener per link.
//
// For each link it gets a listener from the daemon and invites the sender. libzmq aborts the process if an
// accept finds no descriptor, so the listener goes to libzmq only once its one connection is pending and
// descriptors are known to be spare. Until the first frame comes, the receiver reads the link's journal, so
// no message waits for any of this, and a link that cannot be connected still works.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "client/member/endpoint.hpp"
#include "proto/frame.hpp"

namespace shmbroker::detail {

class Inlet {
 public:
  /// `wanted` is Wiring::accepted or on_demand.
  Inlet(Endpoint& endpoint, proto::Wiring wanted);

  void add(proto::LinkId link);
  void remove(proto::LinkId link) noexcept;

  /// Moves the links that are not connected a step on. An idle sender never connects, so a stream pays
  /// for that less often the more links there are.
  void connect_links(Look look) {
    if (unconnected_ != 0 && (look != Look::quick || ++quick_looks_ >= 64 + 32 * plugs_.size())) advance();
  }

  /// Whether a parcel is at hand, after reading a frame if need be.
  bool fill() { return next_ < end_ || read_frame(); }
  /// Its `sequence` is that of the parcel at hand.
  [[nodiscard]] const proto::FrameHeader& header() const { return header_; }
  [[nodiscard]] proto::Parcel parcel() const;
  [[nodiscard]] bool is_frame_done() const { return next_ >= end_; }
  void pop() {
    next_ += sizeof(proto::Parcel);
    ++header_.sequence;
  }

 private:
  struct Plug {
    os::Fd listener{};    // while the sender is invited
    std::string bound{};  // once libzmq has it
    std::uint32_t invitation = 0;
  };

  bool read_frame();
  void advance();
  void invite(proto::LinkId link, Plug& plug);
  void accept(proto::LinkId link, Plug& plug);
  void set_wire(proto::LinkId link, proto::Wire wire) const;

  Endpoint& endpoint_;
  proto::Wiring wanted_;
  WakeSet& wake_set_;
  ZmqSocket socket_;
  std::map<proto::LinkId, Plug> plugs_;
  std::size_t unconnected_ = 0;
  std::uint32_t quick_looks_ = 0;
  std::uint32_t invitations_ = 0;
  Clock::time_point next_invitation_{};
  std::array<std::byte, proto::max_frame_size> frame_{};
  proto::FrameHeader header_;
  std::size_t next_ = 0;
  std::size_t end_ = 0;
};

}  // namespace shmbroker::detail
