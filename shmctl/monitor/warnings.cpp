#include "monitor/warnings.hpp"

#include <algorithm>

#include <shmbroker/text.hpp>

#include "monitor/sample.hpp"
#include "table.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;

/// A shared buffer that is kept for this long is named.
constexpr std::chrono::seconds leak_age{10};
/// Of each kind, so that hundreds of clients leave room for the tables.
constexpr std::size_t most_warnings = 3;

std::string with_pid(const ClientInfo& client) {
  return quote(client.name) + " (pid " + std::to_string(client.pid) + ")";
}

void add_some(std::vector<std::string>& all, std::vector<std::string> more) {
  if (more.size() > most_warnings) {
    more[most_warnings - 1] += ", and " + std::to_string(more.size() - most_warnings) + " more are alike";
    more.resize(most_warnings);
  }
  all.insert(all.end(), more.begin(), more.end());
}

std::vector<std::string> unread_queues(const SessionInfo& session) {
  // The other half of a typing error.
  const auto idle = std::ranges::find_if(session.channels, [](const ChannelInfo& channel) {
    return channel.receivers != channel.taps && channel.senders == 0 && channel.sent_messages == 0;
  });
  std::vector<std::string> warnings;
  for (const ChannelInfo& channel : session.channels) {
    const bool is_unread = channel.retain == 0 &&
                           channel.receivers == (channel.pattern == Pattern::broadcast ? 0 : channel.taps) &&
                           (channel.queued_messages != 0 || channel.senders != 0) &&
                           (channel.pattern == Pattern::queue || channel.received_messages == 0);
    if (!is_unread) continue;
    warnings.push_back("nobody receives from " + quote(channel.name) +
                       (idle == session.channels.end()
                            ? ""
                            : ", and nobody sends to " + quote(idle->name) + "; is one name mistyped?"));
  }
  return warnings;
}

std::vector<std::string> stalled_channels(const SessionInfo& session) {
  std::vector<std::string> warnings;
  for (const ChannelInfo& channel : session.channels) {
    if (!channel.is_stalled || channel.receivers == channel.taps) continue;
    std::string warning = quote(channel.name) + " has stalled: a message has waited for " +
                          format_duration(channel.oldest_queued);
    const auto late = std::ranges::find_if(session.endpoints, [&](const EndpointInfo& endpoint) {
      return endpoint.channel == channel.name && endpoint.owed_mark;
    });
    if (late != session.endpoints.end()) {
      warning += ", and " + with_pid(*std::ranges::find(session.clients, late->client, &ClientInfo::id)) +
                 " has yet to set mark " + std::to_string(late->owed_mark.value_or(0));
    }
    warnings.push_back(warning);
  }
  return warnings;
}

std::vector<std::string> stopped_clients(const SessionInfo& session) {
  std::vector<std::string> warnings;
  for (const ClientInfo& client : session.clients) {
    if (client.is_stopped)
      warnings.push_back(with_pid(client) + " is stopped, and keeps what it holds and what is queued for it");
  }
  return warnings;
}

std::vector<std::string> leaked_shares(const SessionInfo& session) {
  std::vector<ClientInfo> clients = session.clients;
  std::ranges::sort(clients, std::greater(), &ClientInfo::kept_shared_bytes);
  std::vector<std::string> warnings;
  for (const ClientInfo& client : clients) {
    if (client.kept_shared_bytes == 0 || client.oldest_held < leak_age) continue;
    warnings.push_back(with_pid(client) + " keeps " + format_size(client.kept_shared_bytes) +
                       " of shared buffers, and has held a message for " + format_age(client.oldest_held));
  }
  return warnings;
}

}  // namespace

std::vector<std::string> warnings_of(const SessionInfo& session) {
  std::vector<std::string> warnings;
  for (const auto find : {unread_queues, stalled_channels, stopped_clients, leaked_shares})
    add_some(warnings, find(session));
  return warnings;
}

}  // namespace shmctl
