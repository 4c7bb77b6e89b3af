#include "core/standstills.hpp"

namespace shmbroker::core {

void Standstills::watch(TimePoint now) {
  if (now >= next_look_) look(now);
}

std::map<ChannelId, TimePoint::duration> Standstills::measure(TimePoint now) {
  look(now);
  std::map<ChannelId, TimePoint::duration> longest;
  for (const auto& [key, progress] : receivers_) {
    if (progress.has_backlog) longest[key.first] = std::max(longest[key.first], now - progress.since);
  }
  return longest;
}

void Standstills::look(TimePoint now) {
  next_look_ = now + std::chrono::milliseconds(500);
  decltype(receivers_) seen;
  for (const auto& [id, link] : context_.store.links) {
    if (link.lossy || link.is_keeper || link.deserted) continue;
    const proto::Journal journal = links_.journal(id);
    Progress& progress = seen[{link.channel, link.receiver}];
    progress.taken += journal.slot().tail.load(proto::relaxed);
    progress.has_backlog = progress.has_backlog || !journal.is_drained();
  }
  for (auto& [key, progress] : seen) {
    const auto before = receivers_.find(key);
    progress.since =
        before != receivers_.end() && before->second.taken == progress.taken ? before->second.since : now;
  }
  receivers_ = std::move(seen);
}

}  // namespace shmbroker::core
