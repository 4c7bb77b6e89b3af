#include <algorithm>
#include <iostream>

#include "commands.hpp"
#include "session_json.hpp"
#include "table.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;
using std::to_string;

struct ReasonWords {
  const char* key;
  const char* phrase;
};

ReasonWords words_for(WaitReason reason) {
  switch (reason) {
    case WaitReason::message:
      return {"message", "a message"};
    case WaitReason::room:
      return {"room", "room in the channel"};
    case WaitReason::receivers:
      return {"receivers", "receivers"};
    case WaitReason::drain:
      return {"drain", "its messages to be taken"};
    case WaitReason::reply:
      return {"reply", "a reply"};
    case WaitReason::blocks:
      return {"blocks", "blocks of its region"};
    case WaitReason::memory:
      return {"memory", "memory"};
    case WaitReason::cap:
      return {"cap", "memory, at its cap"};
    case WaitReason::quota:
      return {"quota", "memory, at the quota or budget"};
  }
  return {"unknown", "something"};
}

const char* name_of(Link link) { return link == Link::ring ? "ring" : "zeromq"; }

Json details_json(const SessionInfo& session) {
  Json json = to_json(session);
  json["clients"] = json["channels"] = json["regions"] = Json::array();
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
                               {"cap_bytes", client.cap ? Json(*client.cap) : Json()},
                               {"reserve_bytes", client.reserve},
                               {"waiting", waiting}});
  }
  for (const ChannelInfo& channel : session.channels) {
    json["channels"].push_back({{"name", channel.name},
                                {"queued", channel.queued},
                                {"queued_bytes", channel.queued_bytes},
                                {"pattern", "queue"},
                                {"link", name_of(channel.link)},
                                {"capacity", channel.capacity},
                                {"senders", channel.senders},
                                {"receivers", channel.receivers},
                                {"lost", channel.lost},
                                {"redelivered", channel.redelivered}});
  }
  return json;
}

void print_clients(const SessionInfo& session) {
  Table table({"CLIENT", ">PID", ">HOLDS", ">BYTES", ">OLDEST", ">LEASED", ">CAP", ">RESERVE"});
  for (const ClientInfo& client : session.clients) {
    table.add({client.name, to_string(client.pid), to_string(client.held_messages),
               format_size(client.held_bytes),
               client.held_messages == 0 ? "-" : format_age(client.oldest_held),
               format_size(client.leased_bytes), client.cap ? format_size(*client.cap) : "-",
               client.reserve == 0 ? "-" : format_size(client.reserve)});
  }
  table.print();
}

void print_channels(const SessionInfo& session) {
  Table table({"CHANNEL", "LINK", ">SENDERS", ">RECEIVERS", ">QUEUED", ">BYTES", ">CAPACITY", ">LOST",
               ">REDELIVERED"});
  for (const ChannelInfo& channel : session.channels) {
    table.add({channel.name, name_of(channel.link), to_string(channel.senders), to_string(channel.receivers),
               to_string(channel.queued), format_size(channel.queued_bytes), to_string(channel.capacity),
               to_string(channel.lost), to_string(channel.redelivered)});
  }
  table.print();
}

void print_waiters(const SessionInfo& session) {
  Table table({"WAITING", ">PID", "CHANNEL", "FOR", ">SINCE"});
  for (const WaiterInfo& waiter : session.waiters) {
    const ClientInfo& client = *std::ranges::find(session.clients, waiter.client, &ClientInfo::id);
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
            << (session.persistent ? ", persistent" : "") << ")\n"
            << "used       " << format_size(session.used_bytes) << " of " << format_size(session.size_bytes)
            << ", in " << session.live_messages << (session.live_messages == 1 ? " message\n" : " messages\n")
            << "free       " << format_size(session.free_bytes) << ", largest block "
            << format_size(session.largest_free_bytes) << '\n'
            << "committed  " << format_size(session.committed_bytes) << '\n'
            << "lost       " << session.lost_messages << '\n';
  const auto section = [&](bool present, void (*print)(const SessionInfo&)) {
    if (!present) return;
    std::cout << '\n';
    print(session);
  };
  section(!session.clients.empty(), print_clients);
  section(!session.channels.empty(), print_channels);
  section(!session.waiters.empty(), print_waiters);
  return 0;
}

}  // namespace shmctl
