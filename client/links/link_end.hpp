// An endpoint's hold on its links: finding them, taking them up, letting them go, and waking the other end.
#pragma once

#include <memory>
#include <vector>

#include "client/member/endpoint.hpp"
#include "proto/journal.hpp"

namespace shmbroker::detail {

/// For an endpoint that reads or writes the links of all eras.
constexpr std::uint64_t any_era = UINT64_MAX;

class HeldEnd {
 public:
  using Side = proto::Word64 proto::LinkEnds::*;

  HeldEnd(proto::LinkEnds& ends, Side side, proto::LinkId link, std::uint32_t serial)
      : own_(&(ends.*side)),
        other_(side == &proto::LinkEnds::sender ? &ends.receiver : &ends.sender),
        link_(link),
        serial_(serial) {}

  [[nodiscard]] proto::LinkId link() const { return link_; }
  [[nodiscard]] std::uint32_t serial() const { return serial_; }
  [[nodiscard]] bool is_closing() const { return proto::LinkEnd::unpack(own_->load(proto::acquire)).closing; }

  [[nodiscard]] proto::EndpointId other() const {
    return proto::LinkEnd::unpack(other_->load(proto::relaxed)).endpoint;
  }

  /// After this the daemon may reuse the link at any moment. The caller rings the doorbell.
  void let_go(proto::Control control) {
    own_->fetch_or(static_cast<std::uint64_t>(proto::Grip::released));
    proto::crash_point("link.released");
    control.flag(proto::Flagged::links, link_);
  }

  // These are for after a write that the other end may wait for, and a fence.
  void wake_other(Client& client) {
    if (may_other_sleep()) [[unlikely]]
      wake_if_asleep(client);
  }
  [[nodiscard]] bool may_other_sleep() const {
    return other_->load(proto::relaxed) != known_other_ || known_sleeper_->load(proto::relaxed) != 0;
  }
  /// Whether the other end sleeps. It is true once for each sleep, and the caller then wakes it.
  bool notice_sleep(proto::Control control) {
    const std::uint64_t word = other_->load(proto::relaxed);
    const proto::EndpointId other = proto::LinkEnd::unpack(word).endpoint;
    if (other == proto::nobody) return false;
    if (std::exchange(sleeper_, other) != other) fifo_.reset();
    known_other_ = word;
    known_sleeper_ = &control.endpoint(other).link_sleeper;
    const std::uint64_t notice = known_sleeper_->load(proto::relaxed);
    return proto::Sleeper::bell_of(notice) != proto::Bell::awake && std::exchange(notice_, notice) != notice;
  }
  /// Ends the sleep that was noticed.
  void ring_bell(Client& client) { client.wake(sleeper_, proto::Sleeper::bell_of(notice_), fifo_); }
  /// Whether that sleep has yet to end.
  [[nodiscard]] bool is_waking() const {
    return notice_ != 0 && known_sleeper_->load(proto::relaxed) == notice_;
  }
  /// Whether no other sender counts on that sleeper to take a message.
  [[nodiscard]] bool reserve_sleeper(proto::Control control) const {
    return control.endpoint(sleeper_).rung.exchange(notice_, proto::relaxed) != notice_;
  }

 private:
  [[gnu::noinline]] void wake_if_asleep(Client& client) {
    if (notice_sleep(client.control())) ring_bell(client);
  }

  proto::Word64* own_;
  proto::Word64* other_;
  std::uint64_t known_other_ =
      UINT64_MAX;  // the other end's word, and the notice of the endpoint that it names
  const proto::Word64* known_sleeper_ = other_;
  proto::LinkId link_;
  std::uint32_t serial_;
  std::uint64_t notice_ = 0;  // of the sleep that was noticed last
  proto::EndpointId sleeper_ = proto::nobody;
  os::Fd fifo_;
};

/// Takes up every link up to that era which the daemon has offered to this endpoint, and calls
/// `adopt(HeldEnd, Journal)` for it.
template <class Adopt>
void attach_offered(Endpoint& endpoint, HeldEnd::Side side, std::uint64_t era, Adopt adopt) {
  const proto::Control control = endpoint.client().control();
  const std::uint32_t limit = std::min(control.header().link_limit.load(), proto::max_links);
  for (proto::LinkId id = 0; id < limit; ++id) {
    proto::Word64& word = control.link_ends(id).*side;
    std::uint64_t seen = word.load(proto::acquire);
    for (auto end = proto::LinkEnd::unpack(seen);
         end.endpoint == endpoint.opened().endpoint && end.grip == proto::Grip::offered &&
         control.link(id).era.load(proto::relaxed) <= era;
         end = proto::LinkEnd::unpack(seen)) {
      end.grip = proto::Grip::attached;
      if (!word.compare_exchange_strong(seen, end.pack())) continue;
      proto::crash_point("link.attached");
      const auto journal = proto::Journal::find(control, id);
      if (!journal) endpoint.client().throw_corrupt();
      adopt(HeldEnd(control.link_ends(id), side, id, end.serial), *journal);
      break;
    }
  }
}

}  // namespace shmbroker::detail
