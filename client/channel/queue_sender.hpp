// The sender of a queue. Each message goes to the next link in turn that has room.
#pragma once

#include "client/channel/link_sender.hpp"

namespace shmbroker::detail {

class QueueSender : public LinkSender {
 public:
  using LinkSender::LinkSender;

 protected:
  bool has_room() final;
  Status make_room(std::span<Message>& run, Deadline& deadline) final;
  void pass_on(std::span<Message> run) final;

  std::size_t chosen_ = 0;  // the link that was chosen last

 private:
  /// Moves `chosen_` on to a link with room, and gives how many of `count` messages it is to take. 0 if all
  /// are full.
  std::size_t choose_link(std::size_t count, bool spares_receiver);
};

}  // namespace shmbroker::detail
