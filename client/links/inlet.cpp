#include "client/links/inlet.hpp"

#include <cstring>

namespace shmbroker::detail {
namespace {

using namespace std::chrono_literals;

/// A receive waits at most this long for a listener, and after a failure leaves it for a while.
constexpr auto listener_patience = 20ms;
constexpr auto retry_interval = 500ms;

}  // namespace

Inlet::Inlet(Endpoint& endpoint, proto::Wiring wanted)
    : endpoint_(endpoint),
      wanted_(wanted),
      wake_set_(endpoint.wake_set()),
      socket_(endpoint.client().zeromq(), ZmqSocket::Kind::pull) {
  wake_set_.add(socket_.fd());
}

void Inlet::add(proto::LinkId link) {
  plugs_[link];
  ++unconnected_;
  set_wire(link, {});
}

void Inlet::remove(proto::LinkId link) noexcept {
  const auto plug = plugs_.extract(link);
  if (!plug) return;
  if (plug.mapped().listener) wake_set_.remove(plug.mapped().listener.get());
  if (plug.mapped().bound.empty()) {
    --unconnected_;
  } else {
    socket_.unbind(plug.mapped().bound);
  }
}

proto::Parcel Inlet::parcel() const {
  proto::Parcel parcel;
  std::memcpy(&parcel, &frame_[next_], sizeof parcel);
  return parcel;
}

bool Inlet::read_frame() {
  for (std::size_t size = 0; (size = socket_.receive(frame_)) != 0;) {
    if (size <= sizeof header_ || size % sizeof(proto::Parcel) != 0) continue;
    std::memcpy(&header_, frame_.data(), sizeof header_);
    next_ = sizeof header_;
    end_ = size;
    return true;
  }
  return false;
}

void Inlet::advance() {
  quick_looks_ = 0;
  const std::vector<int> ready = wake_set_.ready();
  for (auto& [link, plug] : plugs_) {
    try {
      if (plug.listener) {
        if (std::ranges::count(ready, plug.listener.get()) != 0) accept(link, plug);
      } else if (plug.bound.empty() && Clock::now() >= next_invitation_) {
        invite(link, plug);
      }
    } catch (const std::runtime_error&) {
      // No descriptors, or no daemon. The journal carries the link, and a wait reports a lost daemon.
      next_invitation_ = Clock::now() + retry_interval;
      plug.listener.reset();
      set_wire(link, {});
    }
  }
}

void Inlet::invite(proto::LinkId link, Plug& plug) {
  Client& client = endpoint_.client();
  client.counter(Counter::daemon_requests).fetch_add(1, proto::relaxed);
  auto response = client.connection().try_call(proto::Listen{link}, Clock::now() + listener_patience);
  if (!response || response->fds.empty()) {
    next_invitation_ = Clock::now() + retry_interval;
    return;
  }
  plug.listener = std::move(response->fds.front());
  wake_set_.add(plug.listener.get());
  plug.invitation = endpoint_.opened().endpoint_serial << 12U | (invitations_++ % 4095 + 1);
  set_wire(link, {plug.invitation, proto::Wiring::listening});
}

void Inlet::accept(proto::LinkId link, Plug& plug) {
  wake_set_.remove(plug.listener.get());
  plug.bound = socket_.bind(std::move(plug.listener));
  --unconnected_;
  set_wire(link, {plug.invitation, wanted_});
}

void Inlet::set_wire(proto::LinkId link, proto::Wire wire) const {
  endpoint_.client().control().link(link).wire.store(wire.pack(), proto::release);
  proto::fence();  // pairs with the sender's after it publishes: it sees this word, or we see its entry
  proto::crash_point("wire.set");
}

}  // namespace shmbroker::detail
