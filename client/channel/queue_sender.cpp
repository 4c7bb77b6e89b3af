#include "client/channel/queue_sender.hpp"

namespace shmbroker::detail {

Status QueueSender::make_room(std::span<Message>& run, Deadline& deadline) {
  if (endpoint_.is_in_order()) run = run.first(1);
  const bool may_spin = !endpoint_.yields() && endpoint_.spins() && !deadline.is_immediate();
  std::size_t room = choose_link(run.size(), may_spin);
  if (room == 0) [[unlikely]] {
    const Status status =
        wait_for_room(deadline, [&](Look) { return (room = choose_link(run.size(), false)) != 0; });
    if (status != Status::ok) return status;
  }
  run = run.first(room);
  return Status::ok;
}

/// Each look at a link's tail stalls its receiver, and a sender that keeps a queue full would look for every
/// few messages. So with `spares_receiver`, a link that was nearly full at the last look counts as full once.
std::size_t QueueSender::choose_link(std::size_t count, bool spares_receiver) {
  links_.refresh_if_due();
  const std::span<OutLink> links = links_.open();
  const std::size_t share = links.size() <= 1 ? count : (count + links.size() - 1) / links.size();
  const std::uint64_t window = links_.window();
  const std::size_t wanted = std::min<std::uint64_t>({share, OutLinks::longest_run, window});
  for (std::size_t tried = 0; tried < links.size(); ++tried) {
    if (++chosen_ >= links.size()) chosen_ = 0;
    OutLink& link = links[chosen_];
    if (window != UINT64_MAX && link.writer.queued() >= window) continue;
    if (link.writer.known_room() < wanted) {
      if (std::exchange(link.is_crowded, false) && spares_receiver && links.size() == 1) continue;
      link.is_crowded = link.find_room(wanted) < std::min(128U, link.writer.journal().capacity() / 2);
    }
    if (link.writer.known_room() != 0) return std::min<std::size_t>(link.writer.known_room(), wanted);
  }
  return 0;
}

void QueueSender::pass_on(std::span<Message> run) {
  OutLink& link = links_.open()[chosen_];
  links_.publish(link, run);
  links_.announce(link);
}

bool QueueSender::has_room() {
  links_.refresh_if_due();
  const std::uint64_t window = links_.window();
  return std::ranges::any_of(links_.open(), [&](OutLink& link) {
    return link.writer.room(1) != 0 && (window == UINT64_MAX || link.writer.queued() < window);
  });
}

}  // namespace shmbroker::detail
