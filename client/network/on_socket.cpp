#include <poll.h>

#include "client/memory/local.hpp"
#include "client/memory/message_access.hpp"
#include "client/network/network_ends.hpp"
#include "client/network/port_guard.hpp"
#include "client/network/sockets.hpp"

namespace shmbroker::detail {

using namespace std::chrono_literals;
using transports::Interest;

template <class Base>
OnSocket<Base>::OnSocket(std::shared_ptr<Membership> session, NetworkPlan plan, Interest interest)
    : session_(std::move(session)),
      plan_(std::move(plan)),
      interruption_(session_->interruption()),
      port_guard_(guard_port(plan_.settings.address)),
      socket_(with_subject([&] { return open_socket(*session_, plan_.transport, plan_.settings); })),
      give_up_(plan_.settings.address.binds ? Clock::time_point::max()
                                            : Deadline(plan_.connect_timeout).time()) {
  for (const int fd : socket_->fds(interest)) wake_.add(fd);
  wake_.add(interruption_.fd());
  wake_.add(own_interruption_.fd());
  wake_.add(alarm_.fd());
}

template <class Base>
void OnSocket<Base>::check() {
  if (peers_.joined != 0 || Clock::now() < give_up_) return;
  peers_ = socket_->peers();
  if (peers_.joined != 0) return;
  const std::string detail = socket_->losses().detail;
  const bool is_pair = plan_.settings.type == transports::SocketType::pair;
  fail(Errc::unreachable, subject(), "no ", proto::name_of(plan_.transport),
       " peer of a matching type has answered at ", plan_.settings.address.text(), " in ",
       plan_.connect_timeout.span() / 1ms, " ms", detail.empty() ? "" : " (" + detail + ")",
       is_pair ? ", or it has a peer already" : "",
       "; start it, correct the address, or raise connectTimeout (-1 waits for ever). A peer on shmbroker "
       "needs transport=",
       proto::name_of(plan_.transport), " too, since the default is shmem");
}

template <class Base>
Status OnSocket<Base>::wait(Interest interest, Deadline& deadline, Clock::duration tick,
                            const std::function<bool()>& attempt) {
  if (shares_socket()) tick = std::min(tick, short_tick);
  this->stir();
  std::vector<pollfd> fds;
  for (;;) {
    if (is_interrupted()) return Status::interrupted;
    peers_ = socket_->peers();
    if (attempt()) return Status::ok;
    if (has_own_interrupt()) return Status::interrupted;
    check();
    const Clock::time_point now = Clock::now();
    if (deadline.is_immediate() || now >= deadline.time()) return Status::timeout;
    if (fds.empty()) {
      for (const int fd : socket_->fds(interest)) fds.push_back({fd, POLLIN, 0});
      for (const int fd : {interruption_.fd(), own_interruption_.fd(), alarm_.fd()})
        fds.push_back({fd, POLLIN, 0});
    }
    const timespec pause = os::to_timespec(std::min(os::end_of_sleep(now, deadline.time()) - now, tick));
    os::sleep_cancellably([&] { ::ppoll(fds.data(), fds.size(), &pause, nullptr); });
  }
}

template <class Base>
void OnSocket<Base>::check_sendable(const Message& message) const {
  MessageAccess::check_usable(message, subject(), "send");
  if (message.part_count() > proto::max_narrow_parts)
    fail(Errc::too_large, subject(), "cannot send ", message.part_count(),
         " parts: on a network the most is ", proto::max_narrow_parts, "; join fewer");
  if (const std::uint64_t size = message.total_size(); size > plan_.settings.max_size) {
    fail(Errc::too_large, subject(), "cannot send ", proto::format_exact_size(size), ": maxMessageSize is ",
         proto::format_exact_size(plan_.settings.max_size), "; raise it at both ends");
  }
}

template <class Base>
Status OnSocket<Base>::flush(Deadline& deadline) {
  // A library may take a message for a peer just before it tells of that peer. And it takes about this long
  // to connect again.
  constexpr auto longest_absence = 250ms;
  Clock::time_point last_seen = Clock::now();
  // No event says that the kernel has taken the last byte.
  return wait(Interest::peers, deadline, 1ms, [&] {
    if (socket_->unsent() == 0) return true;
    with_subject([&] { socket_->check_sending(); });
    const bool awaits_first = peers_.joined == 0 && !plan_.settings.address.binds;  // until connectTimeout
    if (peers_.connected() != 0 || awaits_first) last_seen = Clock::now();
    return Clock::now() - last_seen > longest_absence;
  });
}

template class OnSocket<SenderImpl>;
template class OnSocket<ReceiverImpl>;

}  // namespace shmbroker::detail
