#include "poller.hpp"

namespace shmbroker::fairmq {

void Poller::add(const mq::Channel& channel) {
  auto* const socket = dynamic_cast<Socket*>(&channel.GetSocket());
  if (socket == nullptr)
    throw mq::PollerError("the channel " + quote(channel.GetName()) +
                          " is not on shmem; give each transport its own poller");
  members_.push_back({socket});
}

void Poller::Poll(int timeout) {
  if (look()) return;
  const Clock::time_point end = Clock::now() + milliseconds(timeout);
  do {
    Clock::duration pause = timeout < 0 ? std::chrono::hours(1) : end - Clock::now();
    if (pause.count() <= 0) return;
    for (const Member& one : members_) {
      if (!one.socket->enlist(poller_, true, true)) pause = std::min<Clock::duration>(pause, blind_pause);
    }
    std::uint64_t tag = 0;
    static_cast<void>(poller_->try_wait({&tag, 1}, pause));
  } while (!look());
}

bool Poller::look() {
  bool is_any_ready = false;
  for (Member& one : members_) {
    one.has_input = one.socket->has_input();
    one.has_output = one.socket->has_output();
    is_any_ready = is_any_ready || one.has_input || one.has_output;
  }
  return is_any_ready;
}

std::size_t Poller::start_of(const std::string& name) const {
  const auto found = starts_.find(name);
  if (found == starts_.end())
    throw mq::PollerError("the poller has no channel " + quote(name) + "; correct the name");
  return found->second;
}

const Poller::Member& Poller::member(std::size_t start, int index) const {
  if (index < 0 || start + static_cast<std::size_t>(index) >= members_.size())
    throw mq::PollerError("the poller has no socket " + std::to_string(index) + "; count from 0");
  return members_[start + static_cast<std::size_t>(index)];
}

}  // namespace shmbroker::fairmq
