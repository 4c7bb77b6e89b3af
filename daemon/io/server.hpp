// The control socket: it carries requests to the core and replies back, one of each at a time per connection.
// It never waits for a client. One that breaks the protocol gets an error and is dropped.
//
// A client that has lost its connection keeps its seat in the quota of descriptors. Only a request tells it
// from a newcomer, so past the quota a user gets one connection on probation for each vacant seat.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>

#include "core/broker.hpp"
#include "io/linux_host.hpp"
#include "io/service_manager.hpp"
#include "os/epoll.hpp"
#include "os/socket.hpp"

namespace shmbroker::io {

class Server {
 public:
  /// Takes up the sessions in `inheritance`, then listens. Throws core::UnknownState.
  Server(EventLoop& loop, RuntimeFolder& folder, const core::Limits& limits, Inheritance inheritance);

  [[nodiscard]] const core::Accounts& accounts() const { return accounts_; }
  [[nodiscard]] bool has_connections() const { return !connections_.empty(); }
  /// Takes nothing away from whoever is above a lower limit.
  void set_limits(const core::Limits& limits);
  /// For whoever asks about the node.
  void note_config(const std::optional<std::filesystem::path>& file,
                   const std::optional<std::string>& fault) {
    host_.note_config(file, fault);
  }

  /// Call before each wait of the loop.
  void set_timer();
  /// For an exit that no restart follows.
  void end_sessions();

 private:
  struct Connection {
    Connection(os::Fd accepted, const os::Credentials& peer, core::Accounts& accounts)
        : socket(std::move(accepted)),
          caller{{peer.uid, peer.pid, peer.groups}},
          charge(std::make_shared<core::Charge>(accounts, peer.uid, core::Resource::fds, 1)) {}

    os::Fd socket;
    core::Caller caller;
    std::shared_ptr<core::Charge> charge;  // its own, or its client's seat
    bool on_probation = false;             // it may only greet and rejoin
    EventSource source;
  };
  using Place = std::list<Connection>::iterator;
  struct Deferred {
    Place place;
    proto::Envelope<proto::Request> request;
  };

  void accept();
  /// Why one more connection of that user does not fit, if it does not.
  [[nodiscard]] std::optional<proto::Failure> check_quota(std::uint32_t uid) const;
  /// False if no client of that user is away.
  bool make_room_on_probation(std::uint32_t uid);
  void take_seat(Connection& connection);
  /// Ends a probation if the connection has a seat or fits by now, and else says why it does not.
  std::optional<proto::Failure> admit(Connection& connection);
  void turn_away(os::Fd socket, const os::Credentials& peer, const proto::Failure& failure);
  void read(Place place);
  void serve(Place place, const proto::Envelope<proto::Request>& request);
  /// A request must find the deaths that came before it, whichever event the loop takes first.
  void hear_hang_ups();
  void drop(Place place, const std::optional<proto::Failure>& failure);
  void on_timer();
  /// At most one line a second about each user, however many clients are refused.
  void log_refusal(const std::string& line, const core::Subject& subject = {});

  EventLoop& loop_;
  Surroundings surroundings_;
  LinuxHost host_;
  core::Broker broker_;
  core::Accounts& accounts_ = broker_.accounts();
  Janitor strangers_;  // for descriptors that clients chose, and sockets that may hold some
  os::Fd listener_;
  os::Fd spare_;  // given up to accept one connection when no descriptor is left, and tell it so
  EventSource listener_source_;
  EventSource timer_;
  std::list<Connection> connections_;
  os::Epoll hang_ups_;
  std::map<int, Place> by_socket_;
  std::list<Connection> unread_;  // dropped, but charged until their peer reads or closes
  std::vector<Deferred> deferred_;
  std::optional<core::TimePoint> next_chores_;
  std::map<std::optional<std::uint32_t>, core::TimePoint> next_refusal_lines_;  // by uid
};

}  // namespace shmbroker::io
