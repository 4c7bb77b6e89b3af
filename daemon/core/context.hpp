#pragma once

#include <set>
#include <stdexcept>
#include <string>

#include "core/accounts.hpp"
#include "core/host.hpp"
#include "core/store.hpp"
#include "proto/layout.hpp"
#include "proto/text.hpp"

namespace shmbroker::core {

/// A check has found something in control memory that no correct client writes. It ends that session, and
/// no other. Nothing else may be reported as this.
class Corruption : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The daemon's own code or machine has failed, so what it has in memory may be half changed. Nothing in the
/// core catches this. It ends the daemon, and the next one starts from the last commit.
class Fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline std::optional<TimePoint> sooner(std::optional<TimePoint> one, std::optional<TimePoint> other) {
  return one && other ? std::min(one, other) : std::max(one, other);
}

/// What the parts of one session share.
struct Context {
  Host& node;
  Accounts& accounts;
  SessionHost& host;
  proto::Control control;
  Store store;
  std::set<ClientId> dead{};  // by the kernel's word, and not yet cleaned up

  [[nodiscard]] std::uint32_t uid() const { return store.session().uid; }

  /// `pid` is of the client that the line is about.
  void log(Severity severity, const std::string& line, std::optional<std::uint32_t> pid = {}) const {
    node.log(severity,
             proto::text("session ", proto::quote(store.session().name), " of user ", uid(), ": ", line),
             {store.session().name, uid(), pid});
  }

  /// Whether the quota or the budget is in the way of `bytes` more. What a full session needs in order to
  /// drain, which is journals and bare tickets, may overdraw them a little.
  [[nodiscard]] proto::Obstacle obstacle_to(std::uint64_t bytes, bool may_overdraw) const {
    const auto exceeds = [&](std::uint64_t used, std::uint64_t limit) {
      return bytes != 0 && used + bytes > limit + (may_overdraw ? limit / 64 : 0);
    };
    if (exceeds(accounts.used(uid(), Resource::bytes), accounts.limits().of(uid())[Resource::bytes]))
      return proto::Obstacle::quota;
    return exceeds(accounts.node_used()[Resource::bytes], accounts.limits().budget) ? proto::Obstacle::budget
                                                                                    : proto::Obstacle::none;
  }

  [[nodiscard]] proto::Traffic traffic_of(EndpointId id) const {
    return {control.endpoint(id).messages.load(proto::relaxed),
            control.endpoint(id).bytes.load(proto::relaxed)};
  }

  /// Whether the endpoint's library knows no marks, keepers or side taps.
  [[nodiscard]] bool is_old(const EndpointRecord& endpoint) const {
    return store.clients.at(endpoint.client).revision < 2;
  }

  /// Whether the client has let go of everything, as opposed to having died.
  [[nodiscard]] bool has_left(ClientId client) const {
    return control.client(client).leaving.load(proto::acquire) == 1;
  }

  /// Whether the client has given up waiting for the reply to that open.
  [[nodiscard]] bool is_withdrawn(ClientId client, std::uint64_t request) const {
    return proto::Withdrawal::unpack(control.client(client).withdrawn.load()).covers(request);
  }

  /// Rings the endpoint's bell if it sleeps. The caller has written what the endpoint waits for.
  void wake(EndpointId id) const {
    proto::fence();  // pairs with the fence after a sleeper's notice
    const proto::EndpointSlot& slot = control.endpoint(id);
    for (const proto::Word64* sleeper : {&slot.link_sleeper, &slot.memory_sleeper}) {
      const proto::Bell bell = proto::Sleeper::bell_of(sleeper->load(proto::relaxed));
      if (bell != proto::Bell::awake) host.ring(store.endpoints.at(id).client, id, bell);
    }
  }

  void wake_all() const {
    for (const auto& [id, endpoint] : store.endpoints) wake(id);
  }
};

}  // namespace shmbroker::core
