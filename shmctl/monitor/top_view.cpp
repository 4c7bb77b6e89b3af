#include "monitor/top_view.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

#include <shmbroker/text.hpp>

#include "monitor/backpressure.hpp"
#include "monitor/warnings.hpp"
#include "table.hpp"
#include "wait_words.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;
using std::to_string;
using Style = Line::Style;

constexpr std::size_t margin = 2;  // for the mark

double share(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : std::min(static_cast<double>(part) / static_cast<double>(whole), 1.0);
}

/// '|' up to `first`, then ':' up to `second`. Anything above zero shows.
std::string bar(std::size_t width, double first, double second = 0) {
  const auto cells = [&](double part) {
    return static_cast<std::size_t>(std::ceil(part * static_cast<double>(width)));
  };
  std::string inside(cells(first), '|');
  inside.resize(std::max(inside.size(), cells(second)), ':');
  inside.resize(width, ' ');
  return "[" + inside + "]";
}

class View {
 public:
  explicit View(std::size_t width) : width_(width) {}

  void add_node(const Sample& sample) {
    std::uint64_t clients = 0;
    for (const SessionInfo& session : sample.sessions) clients += session.client_count;
    add("shmbroker " + sample.node.version + ": " + counted(sample.sessions.size(), "session") + ", " +
            counted(clients, "client"),
        Style::title);
    const QuotaInfo budget = budget_of(sample.node);
    add_meter("budget", 0, share(budget.used, budget.limit),
              format_size(budget.used) + " committed of " + format_size(budget.limit));
  }

  void add_session(const SessionInfo& session, const std::optional<Rates>& rates) {
    const Bottlenecks bottlenecks = find_bottlenecks(session);
    add("");
    add("session " + session.name + " (" + user_name(session.uid) +
            (session.is_persistent ? ", persistent)" : ")"),
        Style::title);
    add_memory(session);
    add_verdict(session, bottlenecks);
    for (const std::string& warning : warnings_of(session)) tell("warning: " + warning);
    if (!session.channels.empty()) add_channels(session, rates, bottlenecks);
    if (!session.clients.empty()) add_clients(session, rates, bottlenecks);
    if (!session.regions.empty()) add_regions(session);
  }

  std::vector<Line> lines;

 private:
  struct Row {
    bool marked;
    std::vector<std::string> cells;
  };

  void add(const std::string& text, Style style = Style::plain) {
    lines.push_back({cut_to(text, width_), style});
  }

  void add_meter(const std::string& name, double first, double second, const std::string& figures) {
    const std::size_t cells = width_ >= 110 ? 40 : width_ >= 60 ? 16 : 8;
    const std::string start = name + " " + bar(cells, first, second);
    if (start.size() + 1 + figures.size() <= width_) return add(start + " " + figures);
    add(start);
    add(std::string(margin, ' ') + figures);
  }

  /// Regions are no part of a session's size.
  void add_memory(const SessionInfo& session) {
    const std::uint64_t used = used_in_segments(session);
    std::uint64_t committed = session.committed_bytes;
    for (const MemoryInfo& region : session.regions) committed -= std::min(committed, region.size_bytes);
    add_meter("memory", share(used, session.size_bytes), share(committed, session.size_bytes),
              format_size(used) + " used of " + format_size(session.size_bytes) +
                  (width_ >= 80 ? ", " + format_size(committed) + " committed" : ""));
  }

  void add_regions(const SessionInfo& session) {
    std::vector<Row> rows;
    for (const MemoryInfo& region : session.regions) {
      const auto creator = std::ranges::find(session.clients, region.creator, &ClientInfo::id);
      rows.push_back({false,
                      {name_of_region(region), bar(8, share(region.used_bytes, region.size_bytes)),
                       format_size(region.used_bytes), format_size(region.size_bytes),
                       to_string(region.buffers), creator == session.clients.end() ? "-" : creator->name}});
    }
    add_table({"REGION", "MEMORY", ">USED", ">SIZE", ">BLOCKS", "CREATOR"}, {"CREATOR", "BLOCKS", "MEMORY"},
              std::move(rows));
  }

  void tell(const std::string& text) {
    for (const Line& line : wrapped(text, Style::alarm, width_)) lines.push_back(line);
  }

  void add_verdict(const SessionInfo& session, const Bottlenecks& bottlenecks) {
    for (const std::string& channel : bottlenecks.unread_channels)
      tell("bottleneck: " + quote(channel) + " has no receiver");
    if (bottlenecks.clients.empty()) return;
    const auto& [id, evidence] = *bottlenecks.clients.begin();
    const ClientInfo& client = *std::ranges::find(session.clients, id, &ClientInfo::id);
    const std::size_t others = bottlenecks.clients.size() - 1;
    tell("bottleneck: " + quote(client.name) + " (pid " + to_string(client.pid) + ")" +
         (others == 0 ? "" : " and " + counted(others, "other")) + ": " + evidence);
  }

  void add_channels(const SessionInfo& session, const std::optional<Rates>& rates,
                    const Bottlenecks& bottlenecks) {
    const std::map<std::string, Depth> depths = depths_of(session);
    std::vector<Row> rows;
    for (const ChannelInfo& channel : session.channels) {
      const Rate rate = rates ? rates->received.at(channel.name) : Rate{};
      const auto [p50, p99, oldest] = describe_delays(channel);
      rows.push_back(
          {bottlenecks.unread_channels.contains(channel.name) || channel.is_stalled,
           {name_and_label(channel), to_string(channel.senders), to_string(channel.receivers),
            rates ? format_count(rate.messages) : "-", rates ? format_bytes(rate.bytes) : "-",
            bar(8, depths.at(channel.name).fill), to_string(channel.queued_messages),
            format_size(channel.queued_bytes), to_string(channel.capacity), to_string(channel.lost_messages),
            to_string(channel.discarded_messages), p50, p99, oldest}});
    }
    add_table({"CHANNEL", ">SENDERS", ">RECEIVERS", ">MSG/S", ">BYTES/S", "QUEUE", ">QUEUED", ">BYTES",
               ">CAPACITY", ">LOST", ">DISCARDED", ">P50", ">P99", ">OLDEST"},
              {"CAPACITY", "BYTES", "DISCARDED", "SENDERS", "RECEIVERS", "P50", "OLDEST", "LOST", "P99",
               "BYTES/S", "QUEUE"},
              std::move(rows));
  }

  void add_clients(const SessionInfo& session, const std::optional<Rates>& rates,
                   const Bottlenecks& bottlenecks) {
    std::map<std::uint32_t, Rate> in;
    std::map<std::uint32_t, Rate> out;
    for (const EndpointInfo& endpoint : session.endpoints) {
      if (rates) (endpoint.is_sender ? out : in)[endpoint.client] += rates->endpoints.at(endpoint.id);
    }
    std::map<std::uint32_t, std::string> waits;
    for (const WaiterInfo& waiter : session.waiters) waits[waiter.client] = words_for(waiter.reason).key;

    std::vector<Row> rows;
    for (const ClientInfo& client : session.clients) {
      const auto rate_in = [&](const std::map<std::uint32_t, Rate>& all) {
        return all.contains(client.id) ? format_count(all.at(client.id).messages) : "-";
      };
      rows.push_back({bottlenecks.clients.contains(client.id) || client.is_stopped,
                      {name_and_state(client), to_string(client.pid), rate_in(in), rate_in(out),
                       to_string(client.held_messages), format_size(client.kept_bytes),
                       client.held_messages == 0 ? "-" : format_age(client.oldest_held),
                       format_size(client.leased_bytes), waits.try_emplace(client.id, "-").first->second}});
    }
    add_table({"CLIENT", ">PID", ">IN/S", ">OUT/S", ">HOLDS", ">KEEPS", ">OLDEST", ">LEASED", "WAITS FOR"},
              {"LEASED", "OLDEST", "HOLDS", "KEEPS", "PID", "WAITS FOR"}, std::move(rows));
  }

  /// Marked rows come first, so that they show among hundreds.
  void add_table(std::vector<std::string> headings, const std::vector<std::string>& expendable,
                 std::vector<Row> rows) {
    std::ranges::stable_partition(rows, &Row::marked);
    Table table(std::move(headings));
    for (Row& row : rows) table.add(std::move(row.cells));
    const std::vector<std::string> texts = table.lines(width_ - std::min(width_, margin), expendable);
    add("  " + texts.front(), Style::heading);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      add((rows[i].marked ? "! " : "  ") + texts[i + 1], rows[i].marked ? Style::alarm : Style::plain);
    }
  }

  std::size_t width_;
};

}  // namespace

std::vector<Line> view_of(const Sample* earlier, const Sample& sample, std::size_t width) {
  View view(width);
  view.add_node(sample);
  for (const SessionInfo& session : sample.sessions) {
    view.add_session(session,
                     earlier == nullptr ? std::nullopt : std::optional(Rates(*earlier, sample, session)));
  }
  return std::move(view.lines);
}

std::vector<Line> wrapped(const std::string& text, Style style, std::size_t width) {
  std::vector<std::string> texts;
  std::istringstream words(text);
  for (std::string word; std::getline(words, word, ' ');) {
    if (!texts.empty() && width_of(texts.back()) + 1 + width_of(word) <= width) {
      texts.back() += " " + word;
    } else {
      texts.push_back(std::string(texts.empty() ? 0 : margin, ' ') + word);
    }
  }
  std::vector<Line> lines;
  lines.reserve(texts.size());
  for (const std::string& line : texts) lines.push_back({cut_to(line, width), style});
  return lines;
}

}  // namespace shmctl
