// The torturer's view of the session: the daemon's description of it, and its control memory for reading.
//
// A worker cannot change a ticket and write to the ledger in one instruction, so the ledger cannot say how
// far the call that a worker was killed in had come. The tickets of the stopped worker can. This reads them
// with none of the daemon's code, so that a mistake there is not repeated here.
#pragma once

#include <set>
#include <string>
#include <utility>

#include "ledger.hpp"
#include "os/mapping.hpp"
#include "proto/layout.hpp"
#include "proto/messages.hpp"

namespace torture {

namespace proto = shmbroker::proto;

class Inspector {
 public:
  explicit Inspector(std::string socket) : socket_(std::move(socket)) {}

  proto::Description describe();

  /// The received messages that a client has neither released nor finished sending. The client is stopped,
  /// and was when `session` was described.
  [[nodiscard]] std::set<Delivery> held_by(const std::string& client_name, const proto::Description& session,
                                           Ledger& ledger) const;

 private:
  std::string socket_;
  shmbroker::os::Mapping control_;
};

}  // namespace torture
