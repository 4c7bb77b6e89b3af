#include <algorithm>
#include <iostream>

#include "commands.hpp"
#include "monitor/sample.hpp"
#include "monitor/warnings.hpp"
#include "session_json.hpp"
#include "table.hpp"
#include "wait_words.hpp"
#include "words.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;
using std::to_string;

const ClientInfo& client_of(const SessionInfo& session, std::uint32_t id) {
  return *std::ranges::find(session.clients, id, &ClientInfo::id);
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json memory_json(const SessionInfo& session, const MemoryInfo& memory) {
  Json json = Json::object();
  if (memory.is_region) {
    json["name"] = memory.name.empty() ? Json() : Json(memory.name);
    json["creator_pid"] = memory.creator ? Json(client_of(session, *memory.creator).pid) : Json();
  }
  json.update({{"size_bytes", memory.size_bytes},
               {"used_bytes", memory.used_bytes},
               {"buffers", memory.buffers},
               {"prepared", memory.is_prepared},
               {"prefaulted", memory.is_prefaulted},
               {"locked", memory.is_locked},
               {"huge_pages", name_of(memory.huge_pages)},
               {"numa_node", or_null(memory.numa_node)}});
  return json;
}

Json details_json(const SessionInfo& session) {
  Json json = to_json(session);
  json["clients"] = json["channels"] = json["regions"] = json["segments"] = Json::array();
  for (const MemoryInfo& region : session.regions) json["regions"].push_back(memory_json(session, region));
  for (const MemoryInfo& segment : session.segments)
    json["segments"].push_back(memory_json(session, segment));
  for (const ClientInfo& client : session.clients) {
    Json waiting = Json::array();
    for (const WaiterInfo& waiter : session.waiters) {
      if (waiter.client != client.id) continue;
      waiting.push_back({{"for", words_for(waiter.reason).key},
                         {"channel", waiter.channel.empty() ? Json() : Json(waiter.channel)},
                         {"bytes", waiter.bytes},
                         {"seconds", waiter.duration.count()}});
    }
    json["clients"].push_back({{"pid", client.pid},
                               {"name", client.name},
                               {"held_messages", client.held_messages},
                               {"held_bytes", client.held_bytes},
                               {"oldest_held_seconds", client.oldest_held.count()},
                               {"uid", client.uid},
                               {"leased_bytes", client.leased_bytes},
                               {"cap_bytes", or_null(client.cap_bytes)},
                               {"reserve_bytes", client.reserve_bytes},
                               {"kept_bytes", client.kept_bytes},
                               {"kept_shared_bytes", client.kept_shared_bytes},
                               {"stopped", client.is_stopped},
                               {"waiting", waiting}});
  }
  for (const ChannelInfo& channel : session.channels) {
    json["channels"].push_back({{"name", channel.name},
                                {"queued_messages", channel.queued_messages},
                                {"queued_bytes", channel.queued_bytes},
                                {"pattern", name_of(channel.pattern)},
                                {"type", or_null(channel.type)},
                                {"link", name_of(channel.link)},
                                {"capacity", channel.capacity},
                                {"senders", channel.senders},
                                {"receivers", channel.receivers},
                                {"lost_messages", channel.lost_messages},
                                {"redelivered_messages", channel.redelivered_messages},
                                {"sent_messages", channel.sent_messages},
                                {"sent_bytes", channel.sent_bytes},
                                {"received_messages", channel.received_messages},
                                {"received_bytes", channel.received_bytes},
                                {"discarded_messages", channel.discarded_messages},
                                {"addressed_messages", channel.addressed_messages},
                                {"oldest_queued_seconds", channel.oldest_queued.count()},
                                {"stalled", channel.is_stalled},
                                {"latency_us", channel.latency ? Json{{"p50", channel.latency->p50.count()},
                                                                      {"p99", channel.latency->p99.count()}}
                                                               : Json()},
                                {"taps", channel.taps},
                                {"retain", channel.retain},
                                {"retained_messages", channel.retained_messages},
                                {"retained_bytes", channel.retained_bytes},
                                {"last_mark", or_null(channel.last_mark)},
                                {"label", or_null(channel.label)}});
  }
  return json;
}

void print_clients(const SessionInfo& session) {
  Table table({"CLIENT", ">PID", ">HOLDS", ">BYTES", ">KEEPS", ">OLDEST", ">LEASED", ">CAP", ">RESERVE"});
  for (const ClientInfo& client : session.clients) {
    table.add({name_and_state(client), to_string(client.pid), to_string(client.held_messages),
               format_size(client.held_bytes), format_size(client.kept_bytes),
               client.held_messages == 0 ? "-" : format_age(client.oldest_held),
               format_size(client.leased_bytes), client.cap_bytes ? format_size(*client.cap_bytes) : "-",
               client.reserve_bytes == 0 ? "-" : format_size(client.reserve_bytes)});
  }
  table.print();
}

void print_channels(const SessionInfo& session) {
  Table table({"CHANNEL", "PATTERN", "LINK", ">SENDERS", ">RECEIVERS", ">QUEUED", ">BYTES", ">CAPACITY"});
  for (const ChannelInfo& channel : session.channels) {
    table.add({name_and_label(channel), name_of(channel.pattern), name_of(channel.link),
               to_string(channel.senders), to_string(channel.receivers), to_string(channel.queued_messages),
               format_size(channel.queued_bytes), to_string(channel.capacity)});
  }
  table.print();
}

/// At rest, sent = received + queued + discarded. On a broadcast, the copies stand in for what was sent.
void print_balances(const SessionInfo& session) {
  Table table({"CHANNEL", ">SENT", ">COPIES", ">RECEIVED", ">QUEUED", ">DISCARDED", ">LOST", ">REDELIVERED"});
  for (const ChannelInfo& channel : session.channels) {
    table.add({channel.name, to_string(channel.sent_messages),
               channel.pattern == Pattern::broadcast ? to_string(channel.addressed_messages) : "-",
               to_string(channel.received_messages), to_string(channel.queued_messages),
               to_string(channel.discarded_messages), to_string(channel.lost_messages),
               to_string(channel.redelivered_messages)});
  }
  table.print();
}

void print_delays(const SessionInfo& session) {
  Table table({"CHANNEL", ">P50", ">P99", ">OLDEST", ">MARK", ">RETAINS", ">BYTES"});
  for (const ChannelInfo& channel : session.channels) {
    const auto [p50, p99, oldest] = describe_delays(channel);
    table.add({channel.name, p50, p99, oldest, channel.last_mark ? to_string(*channel.last_mark) : "-",
               channel.retain == 0
                   ? "-"
                   : to_string(channel.retained_messages) + " of " + to_string(channel.retain),
               channel.retain == 0 ? "-" : format_size(channel.retained_bytes)});
  }
  table.print();
}

void print_warnings(const SessionInfo& session) {
  for (const std::string& warning : warnings_of(session)) std::cout << "warning: " << warning << '\n';
}

std::string describe_use(const SessionInfo& session) {
  const std::uint64_t used = used_in_segments(session);
  return format_size(used) + " of " + format_size(session.size_bytes) +
         (session.regions.empty() ? "" : ", and " + format_size(session.used_bytes - used) + " in regions") +
         ", in " + counted(session.live_messages, "message");
}

void print_segments(const SessionInfo& session) {
  Table table({"SEGMENT", ">SIZE", ">USED", "PAGES"});
  for (std::size_t index = 0; const MemoryInfo& segment : session.segments)
    table.add({to_string(index++), format_size(segment.size_bytes), format_size(segment.used_bytes),
               describe_pages(segment)});
  table.print();
}

void print_regions(const SessionInfo& session) {
  Table table({"REGION", "CREATOR", ">SIZE", ">BLOCKS", ">USED", "PAGES"});
  for (const MemoryInfo& region : session.regions) {
    const std::string pages = describe_pages(region);
    table.add({region.name.empty() ? "-" : region.name,
               region.creator ? client_of(session, *region.creator).name : "-",
               format_size(region.size_bytes), to_string(region.buffers), format_size(region.used_bytes),
               pages.empty() ? "-" : pages});
  }
  table.print();
}

void print_waiters(const SessionInfo& session) {
  Table table({"WAITING", ">PID", "CHANNEL", "FOR", ">SINCE"});
  for (const WaiterInfo& waiter : session.waiters) {
    const ClientInfo& client = client_of(session, waiter.client);
    const std::string amount = waiter.bytes == 0 ? "" : format_size(waiter.bytes) + " of ";
    table.add({client.name, to_string(client.pid), waiter.channel.empty() ? "-" : waiter.channel,
               amount + words_for(waiter.reason).phrase, format_age(waiter.duration)});
  }
  table.print();
}

}  // namespace

int show(const SessionArguments& arguments) {
  const SessionInfo session = connect_now().session(arguments.session, arguments.options.owner);
  if (arguments.json) {
    std::cout << details_json(session).dump(2) << '\n';
    return 0;
  }
  std::cout << "session    " << session.name << " (" << user_name(session.uid)
            << (session.is_persistent ? ", persistent" : "") << ")\n"
            << "used       " << describe_use(session) << '\n'
            << "free       " << format_size(session.free_bytes) << ", largest block "
            << format_size(session.largest_free_bytes) << '\n'
            << "committed  " << format_size(session.committed_bytes) << '\n'
            << "lost       " << session.lost_messages << '\n'
            << "discarded  " << session.discarded_messages << '\n';
  const auto section = [&](bool present, void (*print)(const SessionInfo&)) {
    if (!present) return;
    std::cout << '\n';
    print(session);
  };
  section(!describe_pages(session.segments.front()).empty(), print_segments);
  section(!session.regions.empty(), print_regions);
  section(!session.clients.empty(), print_clients);
  section(!session.channels.empty(), print_channels);
  section(!session.channels.empty(), print_balances);
  section(!session.channels.empty(), print_delays);
  section(!session.waiters.empty(), print_waiters);
  section(!warnings_of(session).empty(), print_warnings);
  return 0;
}

}  // namespace shmctl
