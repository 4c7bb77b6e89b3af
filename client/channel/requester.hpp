// The sender of requests. They travel as on a queue, one at a time, and replies come as proto/calls.hpp says.
#pragma once

#include "client/channel/queue_sender.hpp"

namespace shmbroker::detail {

class Requester final : public QueueSender {
 public:
  Requester(Client& client, const Opening& opening, Wait wait);

  Status send(std::span<Message> messages, Timeout timeout) override;
  Result<Message> request(Message& message, Timeout timeout) override;

 private:
  Status ask(Message& message, Deadline& deadline);
  Status await_reply(Deadline& deadline);
  void prefer_idle_receiver();
  /// Whether there is no receiver, and one has died since there last was.
  bool is_deserted();
  /// Ends the call, and returns its reply if one has come.
  Message hang_up();

  std::uint32_t losses_seen_;
};

}  // namespace shmbroker::detail
