// What a receiver of requests knows of the one that it serves.
#pragma once

#include "client/links/link_end.hpp"
#include "client/memory/debts.hpp"

namespace shmbroker::detail {

class Responder {
 public:
  explicit Responder(Endpoint& endpoint) : endpoint_(endpoint) {}

  /// Before the request is claimed, so that a death after that ends the call. False if it is over already.
  bool accept(proto::EndpointId requester, const proto::Ticket& request);
  bool reply(Message& message);
  /// Does nothing if no request is open.
  void abandon() noexcept;

 private:
  bool mail(Message& message);
  void finish() noexcept;

  Endpoint& endpoint_;
  proto::EndpointId requester_ = proto::nobody;
  proto::Call call_;
  PiecesUnderWay pieces_;
};

}  // namespace shmbroker::detail
