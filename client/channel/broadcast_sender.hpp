// The sender of a broadcast. Each link gets a ticket of its own for the same buffer, and the last gets the
// message itself, so that a lone receiver costs no more than on a queue.
#pragma once

#include "client/channel/link_sender.hpp"

namespace shmbroker::detail {

class BroadcastSender final : public LinkSender {
 public:
  BroadcastSender(Client& client, const Opening& opening, Wait wait);

  Status send_one(Message& message, Timeout timeout) override;

 private:
  bool has_room() override { return room(1) != 0; }
  Status make_room(std::span<Message>& run, Deadline& deadline) override;
  void pass_on(std::span<Message> run) override;
  void pass_on_and_retain(proto::JournalWriter& keeper, Message& message);
  void give_reference(OutLink& link, const Message& message);
  void catch_up(const Message& message);
  /// How many of `wanted` every lossless link has room for.
  std::size_t room(std::size_t wanted);
  void evict_oldest(OutLink& link);
  bool shed();
};

}  // namespace shmbroker::detail
