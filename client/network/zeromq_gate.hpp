// Lets a connection to a bound ZeroMQ pair finish its handshake only while the pair is free.
//
// Left to itself, libzmq shakes hands with a second peer, lets it send, and then throws its messages away. It
// does the same to a peer that has restarted, if the messages of the one before are still unread. But it asks
// a handler before each handshake (ZAP, RFC 27 of ZeroMQ). A peer that is turned away there has sent nothing,
// and tries again by itself.
#pragma once

#include <functional>
#include <optional>

#include "client/base/zeromq.hpp"
#include "os/thread.hpp"

namespace shmbroker::detail {

class ZeromqGate {
 public:
  /// Before the socket binds. A context can have one gate. `admits` is called on the gate's own thread.
  ZeromqGate(ZmqContext& context, void* socket, std::function<bool()> admits);

 private:
  /// False if nobody has asked.
  bool answer();

  std::function<bool()> admits_;
  ZmqHandle requests_;
  std::optional<os::Attendant> attendant_;
};

}  // namespace shmbroker::detail
