// Every option by its name, for the languages that give options by name: C as text, and Python as keywords.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include <shmbroker/config_file.hpp>
#include <shmbroker/error.hpp>
#include <shmbroker/node.hpp>
#include <shmbroker/options.hpp>
#include <shmbroker/text.hpp>

#include "proto/names.hpp"

namespace shmbroker::named {

// clang-format off
void each_option(ChannelOptions& o, auto&& f) {
  f("pattern", o.pattern); f("link", o.link); f("capacity", o.capacity); f("wait", o.wait);
  f("senders", o.senders); f("redeliver", o.redeliver); f("lossy", o.lossy); f("backlog", o.backlog);
  f("tap", o.tap); f("type", o.type); f("segment", o.segment); f("sub_channel", o.sub_channel);
  f("alignment", o.alignment); f("balance", o.balance); f("framing", o.framing); f("marks", o.marks);
  f("await_channel", o.await_channel); f("retain", o.retain); f("in_order", o.in_order); f("every", o.every);
  f("buffer", o.buffer); f("transient", o.transient); f("label", o.label);
}
void each_option(SessionOptions& o, auto&& f) {
  f("size", o.size); f("users", o.users); f("group", o.group); f("owner", o.owner);
  f("client_name", o.client_name); f("cap", o.cap); f("reserve", o.reserve); f("socket", o.socket);
  f("connect_timeout", o.connect_timeout); f("prefault", o.prefault); f("lock", o.lock);
  f("huge_pages", o.huge_pages); f("numa_nodes", o.numa_nodes); f("segment", o.segment);
  f("read_only", o.read_only); f("on_map", o.on_map); f("on_unmap", o.on_unmap);
  f("on_progress", o.on_progress); f("mq_config", o.mq_config); f("id", o.id);
  f("channel_config", o.channel_config); f("transport", o.transport); f("on_log", o.on_log);
  f("segment_name", o.segment_name);
}
void each_option(RegionOptions& o, auto&& f) {
  f("name", o.name); f("prefault", o.prefault); f("lock", o.lock); f("huge_pages", o.huge_pages);
  f("numa_node", o.numa_node); f("on_progress", o.on_progress); f("keep", o.keep); f("tag", o.tag);
  f("flags", o.flags);
}
void each_option(NodeOptions& o, auto&& f) { f("socket", o.socket); f("connect_timeout", o.connect_timeout); }
void each_option(PurgeOptions& o, auto&& f) {
  f("force", o.force); f("dry_run", o.dry_run); f("owner", o.owner); f("retained", o.retained);
}
// clang-format on

/// Calls `set` with the field of that name. Throws Errc::invalid_argument, with the name in front of what
/// `set` throws.
template <class Options, class Set>
void set_option(Options& options, std::string_view name, Set set) {
  std::vector<std::string_view> others;
  bool is_known = false;
  each_option(options, [&](std::string_view candidate, auto& field) {
    if (candidate != name) return others.push_back(candidate);
    is_known = true;
    try {
      set(field);
    } catch (const Error& error) {
      throw Error(error.errc(), "option " + quote(name) + ": " + error.what());
    }
  });
  if (!is_known)
    throw Error(Errc::invalid_argument, "there is no option " + quote(name) + "; " + suggest(name, others));
}

using proto::names_of;
constexpr auto names_of(Wait /*tag*/) { return proto::spellings("spin", "block", "adaptive"); }

template <class Enum>
Enum to_enum(std::string_view word) {
  const auto names = names_of(Enum{});
  const auto found = std::ranges::find(names, word);
  if (found == names.end())
    throw Error(Errc::invalid_argument, "there is no value " + quote(word) + "; " + suggest(word, names));
  return static_cast<Enum>(found - names.begin());
}

}  // namespace shmbroker::named
