#pragma once

#include "client/channel/endpoint.hpp"

namespace shmbroker::detail {

class PollerImpl;

/// What stands behind a Sender, a Receiver or a Region: an endpoint that a Poller can wait on.
class Pollable {
 public:
  Pollable(Client& client, const Opening& opening, Wait wait) : endpoint_(client, opening, wait) {}
  Pollable(const Pollable&) = delete;
  Pollable& operator=(const Pollable&) = delete;
  /// Leaves its Poller.
  virtual ~Pollable();

  [[nodiscard]] const Birth& birth() const { return endpoint_.birth(); }
  [[nodiscard]] Endpoint& endpoint() { return endpoint_; }
  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }

  /// It takes nothing.
  virtual bool is_ready(Look look) = 0;
  /// Where its wakers look for a notice.
  virtual proto::Word64& sleeper() { return endpoint_.slot().link_sleeper; }

 protected:
  Endpoint endpoint_;

 private:
  friend PollerImpl;
  PollerImpl* poller_ = nullptr;
};

}  // namespace shmbroker::detail
