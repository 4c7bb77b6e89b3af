#include <iostream>
#include <thread>

#include "commands.hpp"
#include "monitor/backpressure.hpp"
#include "monitor/sample.hpp"
#include "table.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;
using std::to_string;

constexpr std::string_view alarm_style = R"(, color="#c62828", fillcolor="#ffebee", penwidth=2)";

/// With U+FFFD for U+FFFE and U+FFFF, which a name may have and XML may not.
std::string fit_for_xml(std::string text) {
  for (const std::string_view banned : {"\xef\xbf\xbe", "\xef\xbf\xbf"}) {
    for (std::size_t at = text.find(banned); at != std::string::npos; at = text.find(banned, at))
      text.replace(at, banned.size(), "\xef\xbf\xbd");
  }
  return text;
}

/// Graphviz reads escapes and HTML entities in a label, also in a quoted one.
std::string label(const std::vector<std::string>& lines) {
  std::string text = "label=\"";
  for (const std::string& line : lines) {
    if (&line != &lines.front()) text += "\\n";
    for (const char next : line) {
      if (next == '"' || next == '\\') text += '\\';
      text += next;
      if (next == '&') text += "amp;";
    }
  }
  return fit_for_xml(text + '"');
}

void print_clients(const SessionInfo& session, const Bottlenecks& bottlenecks) {
  for (const ClientInfo& client : session.clients) {
    std::vector<std::string> lines{client.name, "pid " + to_string(client.pid)};
    if (client.held_messages != 0) {
      lines.push_back("holds " + counted(client.held_messages, "message") + ", " +
                      format_size(client.held_bytes));
    }
    const bool slowest = bottlenecks.clients.contains(client.id);
    if (slowest) lines.emplace_back("bottleneck");
    std::cout << "  client" << client.id << " [" << label(lines) << ", shape=box"
              << (slowest ? alarm_style : "") << "];\n";
  }
}

void draw_regions(const SessionInfo& session) {
  for (std::size_t index = 0; index < session.regions.size(); ++index) {
    const MemoryInfo& region = session.regions[index];
    std::cout << "  region" << index << " ["
              << label({name_of_region(region), "region: " + format_size(region.used_bytes) + " used of " +
                                                    format_size(region.size_bytes)})
              << R"(, shape=cylinder, fillcolor="#f1f8e9"];)" << '\n';
    if (region.creator) {
      std::cout << "  region" << index << " -> client" << *region.creator << " [" << label({"creator"})
                << ", style=dotted, arrowhead=none];\n";
    }
  }
}

std::string name_of(Pattern pattern) {
  if (pattern == Pattern::broadcast) return "broadcast";
  return pattern == Pattern::request ? "request" : "queue";
}

/// Returns the node of each.
std::map<std::string, std::string> print_channels(const SessionInfo& session,
                                                  const Bottlenecks& bottlenecks) {
  std::map<std::string, std::string> nodes;
  for (const ChannelInfo& channel : session.channels) {
    const std::string& node = nodes.emplace(channel.name, "channel" + to_string(nodes.size())).first->second;
    std::vector<std::string> lines{
        name_and_label(channel),
        to_string(channel.queued_messages) + " queued, " + format_size(channel.queued_bytes),
        name_of(channel.pattern) + ", capacity " + to_string(channel.capacity) + " per link"};
    if (channel.lost_messages != 0) lines.push_back(to_string(channel.lost_messages) + " lost");
    const bool unread = bottlenecks.unread_channels.contains(channel.name);
    if (unread) lines.emplace_back("no receiver");
    std::cout << "  " << node << " [" << label(lines) << ", shape=ellipse"
              << (unread ? alarm_style : R"(, fillcolor="#e3f2fd")") << "];\n";
  }
  return nodes;
}

}  // namespace

int graph(const WatchArguments& arguments) {
  Node node = connect_now();
  const Sample earlier = take_sample(node, arguments);
  std::this_thread::sleep_for(arguments.interval);
  const Sample later = take_sample(node, arguments);
  const SessionInfo& session = later.sessions.front();
  const Rates rates(earlier, later, session);
  const Bottlenecks bottlenecks = find_bottlenecks(session);

  const std::string title = session.name + " (" + user_name(session.uid) +
                            "): " + format_size(used_in_segments(session)) + " used of " +
                            format_size(session.size_bytes);
  std::cout << "digraph session {\n"
            << "  graph [" << label({title}) << ", labelloc=t, rankdir=LR, fontname=\"sans-serif\"];\n"
            << "  node [fontname=\"sans-serif\", fontsize=11, style=filled, fillcolor=white];\n"
            << "  edge [fontname=\"sans-serif\", fontsize=10];\n";
  print_clients(session, bottlenecks);
  draw_regions(session);
  const std::map<std::string, std::string> channels = print_channels(session, bottlenecks);
  for (const EndpointInfo& endpoint : session.endpoints) {
    std::string from = channels.at(endpoint.channel);
    std::string to = "client" + to_string(endpoint.client);
    if (endpoint.is_sender) std::swap(from, to);
    const Rate rate = rates.endpoints.at(endpoint.id);
    std::vector<std::string> lines{format_count(rate.messages) + " msg/s", format_bytes(rate.bytes) + "/s"};
    if (!endpoint.is_sender) lines.push_back(to_string(endpoint.queued_messages) + " queued");
    std::cout << "  " << from << " -> " << to << " [" << label(lines)
              << (endpoint.is_lossy ? ", style=dashed" : "") << "];\n";
  }
  std::cout << "}\n";
  return 0;
}

}  // namespace shmctl
