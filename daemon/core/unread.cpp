#include "core/unread.hpp"

namespace shmbroker::core {

using namespace std::chrono_literals;

void Unread::warn(TimePoint now) {
  if (now < next_look_) return;
  next_look_ = now + 500ms;
  std::map<ChannelId, std::optional<TimePoint>> unread;
  for (const auto& [id, link] : context_.store.links) {
    const ChannelRecord& channel = context_.store.channels.at(link.channel);
    if (link.receiver != nobody || !link.is_main() || channel.pattern != Pattern::queue ||
        channel.received.messages != 0 || links_.journal(id).is_drained())
      continue;
    const auto known = since_.find(link.channel);
    unread.try_emplace(link.channel, known == since_.end() ? now : known->second);
  }
  since_ = std::move(unread);

  std::optional<std::string> hint;
  for (auto& [id, since] : since_) {
    if (!since || now - *since < 2s) continue;
    since.reset();
    if (!hint) hint = describe_idle_channel();
    context_.log(Severity::warning,
                 proto::text("channel ", proto::quote(context_.store.channels.at(id).name),
                             " has messages and no receiver", *hint, "; start one, or correct the name"));
  }
}

/// The other half of a typing error.
std::string Unread::describe_idle_channel() const {
  std::set<ChannelId> idle;
  for (const auto& [id, endpoint] : context_.store.endpoints) {
    if (endpoint.role == proto::Role::receiver && !endpoint.is_side_tap() &&
        context_.store.channels.at(endpoint.channel).ended_senders == 0)
      idle.insert(endpoint.channel);
  }
  for (const auto& [id, endpoint] : context_.store.endpoints) {
    if (endpoint.role == proto::Role::sender) idle.erase(endpoint.channel);
  }
  if (idle.empty()) return {};
  return ", while " + proto::quote(context_.store.channels.at(*idle.begin()).name) + " has no sender";
}

void Unread::report_losses() const {
  std::map<ChannelId, std::uint64_t> queued;
  for (const auto& [id, link] : context_.store.links) {
    if (link.is_main() && !link.lossy && !link.deserted) queued[link.channel] += links_.count_queued(id);
  }
  for (const auto& [id, count] : queued) {
    if (count == 0) continue;
    context_.log(Severity::warning,
                 proto::text("channel ", proto::quote(context_.store.channels.at(id).name),
                             " ends with messages that nobody has received: ", count, " lost"));
  }
}

}  // namespace shmbroker::core
