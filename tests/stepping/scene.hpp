// A fresh session for one kill: the victim, its peers, and the audit of what became of its messages.
//
//     source ──"in"──▶ victim ──"out"──▶ sinks
//
// The source and the sinks are in the test's own process. Each message carries a number that it is known by.
#pragma once

#include <optional>

#include "control_watch.hpp"
#include "puppet.hpp"
#include "support/daemon.hpp"

namespace stepping {

class Scene;

/// The kind of a channel.
enum class Way {
  none,  // the victim does not open it
  queue,
  redeliver,  // a queue that delivers again what a dead receiver held
  broadcast,
  lossy,  // a broadcast whose receivers keep only the newest message
  request,
};

struct Scenario {
  Link link = Link::ring;
  Way in = Way::none;
  Way out = Way::none;
  std::size_t sinks = 1;
  /// Gives the victim what the act needs. It runs at full speed.
  void (*prepare)(Scene&) = [](Scene&) {};
  /// What the victim is killed in.
  void (*act)(Hands&) = nullptr;
  /// Whether the sink answers a request, with the number 2, as soon as it has been sent.
  bool sink_replies = false;
  /// Whether the outcome has the daemon's count of the messages that it freed as unsent. It shows the
  /// progress of an act that changes nothing for a peer.
  bool counts_unsent = false;
  Framing framing = Framing::to_wake;
  /// Whether the queue "in" has a second receiver, which takes nothing.
  bool has_rival = false;
};

class Scene {
 public:
  /// Leaves the victim ready for the act, and everything at rest. The victim has rehearsed the act by then,
  /// so it has its memory, its sockets and the addresses of the library's functions.
  Scene(const testing::Daemon& daemon, const Scenario& scenario);

  // For Scenario::prepare.

  /// A message of the source, or a block of its region, with that number.
  Message make(std::uint64_t number);
  Message make_block(std::uint64_t number);
  /// The source sends messages with the numbers from 1 to `count`.
  void feed(std::uint64_t count);
  /// The victim allocates the message with that number, as Hands::held[place].
  void give(std::uint64_t number, std::size_t place = 0);
  /// With Way::request, a client sends the request 1 and waits for the reply.
  void call();

  /// Lets the sink answer, if it should and has a request. True if it has answered.
  bool serve();

  /// After the whole act: throws if the victim should get every handle over a ZeroMQ socket and has not. A
  /// receiver can also find its message in shared memory, and the socket's code would then have gone
  /// untested.
  void require_socket_was_used();

  /// After the victim's death: says what became of the messages, in a list such as "arrived 1, lost 1".
  ///
  ///     arrived N...      at the first sink            lost N       the session's count
  ///     also N...         at the second sink           unsent N     see Scenario::counts_unsent
  ///     requeued N...     at the victim's successor    served N     the sink has answered that request
  ///     redelivered N...  likewise, and marked so      reply N      the caller got it
  ///     heard N...        at the other subscriber      no reply     the caller got Status::peer_lost
  ///
  /// Throws if a buffer has leaked, has been freed under its owner or is damaged, if a block is not reported
  /// exactly once, or if the accounts do not end at zero.
  std::string audit();

  Puppet victim;
  std::optional<Puppet> caller;  // in place of the source, if "in" is a Way::request
  Session session;
  ControlWatch watch;
  Sender source;
  Receiver subscriber;  // beside the victim, if "in" is a Way::broadcast or has a rival
  std::vector<Receiver> sinks;
  std::vector<Message> kept;  // by the living, to the end of the audit

 private:
  void open_channels();
  void wait_for_wires(proto::Wiring wiring);
  void prepare();
  void rehearse();
  void poll_receivers();
  /// These two add what they find to the outcome.
  void collect(const std::string& label, std::vector<Message> messages);
  void end_call();
  void check_buffers();
  void check_blocks();
  [[nodiscard]] std::uint64_t count_unsent() const;

  const testing::Daemon& daemon_;
  const Scenario& scenario_;
  pid_t victim_pid_ = victim.pid();
  std::optional<Region> region_;
  std::uint64_t blocks_made_ = 0;
  testing::Numbers blocks_returned_;
  std::uint64_t served_ = 0;
  std::uint64_t framed_in_rehearsals_ = 0;
  std::string outcome_;
};

}  // namespace stepping
