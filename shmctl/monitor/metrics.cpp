// Prometheus's text format. docs/operations.md lists the metrics.
#include <algorithm>

#include "commands.hpp"
#include "monitor/backpressure.hpp"
#include "monitor/sample.hpp"
#include "output_file.hpp"
#include "wait_words.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;

/// One label, with the comma that sets it apart from the one before.
std::string label(std::string_view name, std::string_view value) {
  std::string text = "," + std::string(name) + "=\"";
  for (const char next : value) {
    if (next == '"' || next == '\\' || next == '\n') text += '\\';
    text += next == '\n' ? 'n' : next;
  }
  return text + '"';
}

/// Gathers values in any order, and prints each metric's together. Values with the same labels are merged.
class Exposition {
 public:
  void add(const std::string& name, const char* help, const std::string& labels, std::uint64_t value) {
    series(name, help, labels) += value;
  }

  void raise(const std::string& name, const char* help, const std::string& labels, std::uint64_t value) {
    std::uint64_t& greatest = series(name, help, labels);
    greatest = std::max(greatest, value);
  }

  void add(const std::string& name, const char* help, const std::string& labels, Seconds time) {
    series(name, help, labels) += static_cast<std::uint64_t>(time.count() * 1e9);
    metrics_["shmbroker_" + name].is_in_nanoseconds = true;
  }

  [[nodiscard]] std::string text() const {
    std::string text;
    for (const auto& [name, metric] : metrics_) {
      text.append("# HELP ").append(name).append(" ").append(metric.help).append("\n");
      text.append("# TYPE ").append(name).append(name.ends_with("_total") ? " counter\n" : " gauge\n");
      for (const auto& [labels, value] : metric.values) {
        text += name;
        if (!labels.empty()) text.append("{").append(labels, 1).append("}");
        text.append(" ").append(std::to_string(value)).append(metric.is_in_nanoseconds ? "e-9\n" : "\n");
      }
    }
    return text;
  }

 private:
  struct Metric {
    const char* help = "";
    std::map<std::string, std::uint64_t> values;
    bool is_in_nanoseconds = false;
  };

  std::uint64_t& series(const std::string& name, const char* help, const std::string& labels) {
    Metric& metric = metrics_["shmbroker_" + name];
    metric.help = help;
    return metric.values[labels];
  }

  std::map<std::string, Metric> metrics_;
};

void add_node(Exposition& out, const NodeInfo& node) {
  out.add("build_info", "The daemon's release.", label("version", node.version), 1);
  out.add("keeps_state", "1 if a service manager gets the sessions, to keep across a restart.", "",
          node.keeps_state ? 1 : 0);
  out.add("config_refused", "1 if the configuration file was refused, and earlier limits apply.", "",
          node.config_fault ? 1 : 0);
  for (const QuotaInfo& quota : node.quotas) {
    const std::string scope = quota.uid ? "user" : "node";
    std::string labels = quota.uid ? label("uid", std::to_string(*quota.uid)) : "";
    if (quota.resource == "bytes") {
      out.add(scope + "_committed_bytes", "Memory that counts against the limit.", labels, quota.used);
      out.add(scope + "_limit_bytes", "The most memory that may be committed.", labels, quota.limit);
    } else {
      labels.insert(0, label("resource", quota.resource));
      out.add(scope + "_resource_used", "How many of a limited resource are in use.", labels, quota.used);
      out.add(scope + "_resource_limit", "How many of a limited resource are allowed.", labels, quota.limit);
    }
  }
}

void add_channel(Exposition& out, const ChannelInfo& channel, const std::string& labels) {
  const auto add = [&](const std::string& name, const char* help, std::uint64_t value) {
    out.add("channel_" + name, help, labels, value);
  };
  add("sent_messages_total", "Messages sent.", channel.sent_messages);
  add("sent_bytes_total", "Payload sent.", channel.sent_bytes);
  add("received_messages_total", "Messages received, each time if they were redelivered.",
      deliveries_of(channel));
  add("received_bytes_total", "Payload received.", channel.received_bytes);
  add("lost_messages_total", "Messages that a receiver held when it died.", channel.lost_messages);
  add("redelivered_messages_total", "Messages delivered again after a receiver died.",
      channel.redelivered_messages);
  add("discarded_messages_total", "Messages dropped by design.", channel.discarded_messages);
  add("queued_messages", "Messages sent and not yet received.", channel.queued_messages);
  add("queued_bytes", "Payload sent and not yet received.", channel.queued_bytes);
  add("capacity_messages", "What each link of the channel holds.", channel.capacity);
  add("senders", "Open senders.", channel.senders);
  add("receivers", "Open receivers.", channel.receivers);
  add("retained_messages", "Messages kept for receivers that come later.", channel.retained_messages);
  add("retained_bytes", "Payload kept for receivers that come later.", channel.retained_bytes);
  add("stalled", "1 if a message has waited for 2 s, in which its receiver has taken none.",
      channel.is_stalled ? 1 : 0);
  out.add("channel_oldest_queued_seconds", "The age of the oldest queued message.", labels,
          channel.oldest_queued);
  if (!channel.latency) return;
  out.add("channel_latency_p50_seconds", "The median of the recent times from send to receive.", labels,
          channel.latency->p50);
  out.add("channel_latency_p99_seconds", "The 99th percentile of those times.", labels, channel.latency->p99);
}

/// By name, since a pid as a label would make new series at each restart of a client.
void add_clients(Exposition& out, const SessionInfo& session, const std::string& session_labels) {
  const Bottlenecks bottlenecks = find_bottlenecks(session);
  std::map<std::uint32_t, std::string> labels_of;
  for (const ClientInfo& client : session.clients) {
    const std::string& labels = labels_of[client.id] = label("client", client.name) + session_labels;
    out.add("client_instances", "Clients of that name.", labels, 1);
    out.add("client_bottlenecks", "Clients of that name that hold the pipeline back.", labels,
            bottlenecks.clients.count(client.id));
    out.add("client_held_messages", "Messages that clients of that name hold.", labels, client.held_messages);
    out.add("client_held_bytes", "Payload that clients of that name hold.", labels, client.held_bytes);
    out.add("client_kept_bytes", "The whole buffers that those messages keep in use.", labels,
            client.kept_bytes);
    out.add("client_stopped", "Clients of that name that are stopped.", labels, client.is_stopped ? 1 : 0);
    out.raise("client_oldest_held_seconds", "For how long the oldest of those messages has been held.",
              labels, static_cast<std::uint64_t>(client.oldest_held.count()));
  }
  for (const WaiterInfo& waiter : session.waiters) {
    out.add("client_waiting_calls", "Calls that are waiting, by what they wait for.",
            labels_of[waiter.client] + label("for", words_for(waiter.reason).key), 1);
  }
}

/// Regions without a name share a series.
void add_memories(Exposition& out, const SessionInfo& session, const std::string& session_labels) {
  for (std::size_t index = 0; index < session.segments.size(); ++index) {
    const MemoryInfo& segment = session.segments[index];
    const std::string labels = label("segment", std::to_string(index)) + session_labels;
    out.add("segment_size_bytes", "The segment's share of the session's size.", labels, segment.size_bytes);
    out.add("segment_used_bytes", "Payload in the segment that is held or queued.", labels,
            segment.used_bytes);
  }
  for (const MemoryInfo& region : session.regions) {
    const std::string labels = label("region", region.name) + session_labels;
    out.add("region_size_bytes", "The region's size.", labels, region.size_bytes);
    out.add("region_used_bytes", "Blocks of the region that are held or queued.", labels, region.used_bytes);
  }
}

void add_session(Exposition& out, const SessionInfo& session) {
  const std::string labels = label("session", session.name) + label("uid", std::to_string(session.uid));
  const auto add = [&](const std::string& name, const char* help, std::uint64_t value) {
    out.add("session_" + name, help, labels, value);
  };
  add("size_bytes", "The session's size.", session.size_bytes);
  add("used_bytes", "Payload that is held or queued, blocks of regions included.", session.used_bytes);
  add("committed_bytes", "Memory that counts against the owner's quota.", session.committed_bytes);
  add("free_bytes", "What could be allocated now.", session.free_bytes);
  add("largest_free_bytes", "The largest message that could be allocated now.", session.largest_free_bytes);
  add("live_messages", "Messages that are held or queued.", session.live_messages);
  add("lost_messages_total", "Messages that receivers held when they died.", session.lost_messages);
  add("clients", "Clients in the session.", session.client_count);
  add("persistent", "1 if the session lasts without clients.", session.is_persistent ? 1 : 0);
  for (const ChannelInfo& channel : session.channels)
    add_channel(out, channel, label("channel", channel.name) + labels);
  add_memories(out, session, labels);
  add_clients(out, session, labels);
}

}  // namespace

int metrics(const std::string& file) {
  OutputFile output(file);
  Exposition out;
  const auto finish = [&](bool up) {
    out.add("up", "1 if the daemon answered.", "", up ? 1 : 0);
    const std::string text = out.text();
    output.write(std::as_bytes(std::span(text)));
    output.finish();
  };
  Sample sample;
  try {
    Node node = connect_now();
    sample = take_sample(node, {});
  } catch (const Error&) {
    finish(false);  // or a collector would go on serving the last good file
    throw;
  }
  add_node(out, sample.node);
  for (const SessionInfo& session : sample.sessions) add_session(out, session);
  finish(true);
  return 0;
}

}  // namespace shmctl
