#include "client/network/channel_config.hpp"

#include <set>

#include "client/base/config_file.hpp"
#include "client/network/socket_fields.hpp"
#include "proto/config_text.hpp"
#include "proto/json_fields.hpp"

namespace shmbroker::detail {
namespace {

using proto::Json;
using proto::quote;
using proto::refuse;

/// Puts `where` in front of whatever `call` refuses.
template <class Call>
auto within(const std::string& where, Call call) {
  try {
    return call();
  } catch (const proto::Refusal& refusal) {
    refuse(refusal.errc(), where, ": ", refusal.what());
  }
}

std::optional<std::string> or_environment(const std::optional<std::string>& given, const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  return given || value == nullptr || *value == '\0' ? given : value;
}

const Json& as_object(const Json& value) {
  if (!value.is_object())
    refuse(Errc::invalid_argument, "found ", proto::shown(value), "; write an object, { ... }");
  return value;
}

constexpr auto file_keys = proto::spellings("fairMQOptions");
constexpr auto options_keys = proto::spellings("devices", "device");
constexpr auto device_keys = proto::spellings("id", "key", "channels", "channel", "transport");
constexpr auto channel_keys = proto::spellings("name", "sockets", "socket", "numSockets");
constexpr auto program_options = proto::spellings("pattern", "capacity", "backlog", "tap", "balance",
                                                  "framing", "marks", "retain", "every");
using Keys = std::span<const std::string_view>;

bool has(Keys keys, std::string_view key) { return std::ranges::count(keys, key) != 0; }

bool is_ignored_everywhere(std::string_view key) {
  return std::ranges::none_of(
      std::array<Keys, 5>{file_keys, options_keys, device_keys, channel_keys, socket_keys},
      [&](Keys keys) { return has(keys, key); });
}

/// FairMQ ignores the keys that it does not know, and people keep notes under them. But one that is nearly a
/// known key is more likely a slip, and gets one warning.
class Slips {
 public:
  explicit Slips(const LogHandler& warn) : warn_(warn) {}

  void check(const std::string& where, std::string_view key, Keys known, Keys more = {}) {
    if (has(known, key) || has(more, key) || key.find_first_of("_#/") == 0) return;
    if (has(program_options, key) && told_.emplace(key).second)
      return warn_(
          proto::text(where, ": ", quote(key), " is ignored; the program gives that in ChannelOptions"));
    std::vector<std::string_view> all(known.begin(), known.end());
    all.insert(all.end(), more.begin(), more.end());
    const std::string_view meant = proto::near_miss(key, all);
    if (!meant.empty() && told_.size() < 100 && told_.emplace(key).second)
      warn_(
          proto::text(where, ": the unknown key ", quote(key), " is ignored; did you mean \"", meant, "\"?"));
  }

  void check_all(const std::string& where, const Json& object, Keys known, Keys more = {}) {
    for (const auto& [key, value] : as_object(object).items()) check(where, key, known, more);
  }

 private:
  const LogHandler& warn_;
  std::set<std::string, std::less<>> told_;
};

/// Empty if it is missing or null.
std::string text_at(const Json& object, const std::string& key) {
  const Json value = object.value(key, Json());
  if (value.is_structured())
    refuse(Errc::invalid_argument, quote(key.substr(0, 64)), ": it is ", proto::shown(value),
           "; give one value");
  return value.is_string() ? std::string(trimmed(value.get_ref<const std::string&>()))
                           : (value.is_null() ? "" : value.dump());
}

/// The elements of the list "things", and the one "thing" that older files have in its place.
std::vector<const Json*> list_at(const Json& object, const std::string& thing) {
  std::vector<const Json*> things;
  for (const std::string& key : {thing, thing + "s"}) {
    const auto found = object.find(key);
    // Boost writes an empty list as "".
    if (found == object.end() || found->is_null() || *found == Json("")) continue;
    within(quote(key), [&] {
      if (!found->is_array()) return things.push_back(&as_object(*found));
      for (const Json& element : *found) things.push_back(&as_object(element));
    });
  }
  return things;
}

void set_fields(SocketConfig& socket, const Json& object) {
  for (const auto& [key, value] : object.items()) {
    if (has(socket_keys, key)) set_field(socket, key, text_at(object, key));
  }
}

/// Makes sure of one socket, and of as many as numSockets asks for.
void fill_up(std::vector<SocketConfig>& sockets, SocketConfig defaults, std::string_view count) {
  if (sockets.empty()) sockets.push_back(defaults);
  defaults.is_copy = true;
  sockets.resize(std::max(sockets.size(), to_socket_count(count)), defaults);
}

std::vector<SocketConfig> read_channel(const Json& channel, SocketConfig defaults, const std::string& where,
                                       Slips& slips) {
  slips.check_all(where, channel, socket_keys, channel_keys);
  set_fields(defaults, channel);
  std::vector<SocketConfig> sockets;
  for (const Json* socket : list_at(channel, "socket")) {
    const std::string name = proto::text("socket ", sockets.size());
    slips.check_all(proto::text(where, ": ", name), *socket, socket_keys, channel_keys);
    within(name, [&] { set_fields(sockets.emplace_back(defaults), *socket); });
  }
  fill_up(sockets, defaults, text_at(channel, "numSockets"));
  return sockets;
}

std::vector<const Json*> list_devices(const Json& file, const std::string& where, Slips& slips) {
  slips.check_all(where, file, file_keys);
  const Json::const_iterator options = file.find(std::string(file_keys.front()));
  if (options == file.end()) return {};
  slips.check_all(where, *options, options_keys);
  std::vector<const Json*> devices = list_at(*options, "device");
  for (const Json* device : devices) slips.check_all(where, *device, device_keys);
  return devices;
}

const Json& choose_device(const std::vector<const Json*>& devices, const std::optional<std::string>& id) {
  if (devices.empty()) refuse(Errc::invalid_argument, "it has no device; list them in fairMQOptions.devices");
  const Json* chosen = !id && devices.size() == 1 ? devices.front() : nullptr;
  std::string ids;
  for (const Json* device : devices) {
    if (ids.size() < 200)
      ids += (ids.empty() ? "" : ", ") +
             quote(text_at(*device, device->contains("id") ? "id" : "key").substr(0, 64));
    if (id != text_at(*device, "id") && id != text_at(*device, "key")) continue;
    if (chosen != nullptr)
      refuse(Errc::invalid_argument, "two devices have the id ", quote(*id), "; rename one");
    chosen = device;
  }
  if (chosen == nullptr) {
    refuse(id ? Errc::not_found : Errc::invalid_argument,
           id ? "it has no device " + quote(*id) : "it has several devices", "; give one of ", ids,
           " as the option `id`, --id or $SHMBROKER_ID");
  }
  return *chosen;
}

void read_device(const Json& device, const std::string& where, Slips& slips, ChannelConfig& config) {
  if (const std::string transport = text_at(device, "transport");
      !transport.empty() && transport != "default") {
    const Transport named = within("\"transport\"", [&] { return to_transport(transport); });
    if (!std::exchange(config.names_transport, true)) config.transport = named;
  }
  for (const Json* channel : list_at(device, "channel")) {
    const std::string name = text_at(*channel, "name");
    if (name.empty()) slips.check_all(where, *channel, socket_keys, channel_keys);
    proto::check_name(proto::NameOf::channel, name);
    const std::string subject = "channel " + quote(name);
    within(subject, [&] {
      std::vector<SocketConfig> sockets = read_channel(*channel, {config.transport, config.names_transport},
                                                       proto::text(where, ": ", subject), slips);
      if (!config.channels.emplace(name, std::move(sockets)).second)
        refuse(Errc::invalid_argument, "it is given twice; put its sockets in one list");
    });
  }
}

/// Whether it starts with a key of a channel and "=".
bool starts_with_field(std::string_view text) {
  const std::string_view key = text.substr(0, text.find('='));
  return key.size() < text.size() && (has(socket_keys, key) || has(channel_keys, key));
}

void require_one_field(std::string_view field) {
  for (std::size_t at = 0; (at = field.find_first_of(" \t", at)) != std::string_view::npos;) {
    if (starts_with_field(field.substr(++at)))
      refuse(Errc::invalid_argument, quote(field.substr(0, 64)),
             " has several fields; write commas between them");
  }
  if (field.find("://") < field.find('=')) {
    refuse(Errc::invalid_argument, quote(field.substr(0, 64)),
           " is an address with no key; write address= before each, with commas between");
  }
}

/// Each address makes a sub-channel. The name is the value of `name`, or stands first: alone, or before a
/// colon.
void read_string(std::string_view text, const std::string& where, Slips& slips, ChannelConfig& config) {
  for (const std::string_view field : split_at(text, ",")) require_one_field(field);
  std::string name;
  if (const std::size_t colon = text.find_first_of(":=,");
      colon != std::string_view::npos && text[colon] == ':' && text.find('=') < text.find(',')) {
    name = trimmed(text.substr(0, text.rfind(':', text.find('='))));
    text.remove_prefix(text.rfind(':', text.find('=')) + 1);
  }
  SocketConfig defaults{config.transport, config.names_transport};
  std::vector<std::string_view> addresses;
  std::string_view count;
  for (const std::string_view field : split_at(text, ",")) {
    const std::size_t equals = field.find('=');
    const std::string_view key = trimmed(field.substr(0, equals));
    const std::string_view value = trimmed(field.substr(equals + 1));
    if (key == "name" || (equals == std::string_view::npos && field.data() == trimmed(text).data())) {
      if (!name.empty() && name != value)
        refuse(Errc::invalid_argument, "it has two names; give each channel a string of its own");
      name = value;
    } else if (equals == std::string_view::npos) {
      refuse(Errc::invalid_argument, quote(field.substr(0, 64)),
             " has no value; write KEY=VALUE, with commas between");
    } else if (key == "address") {
      addresses.push_back(value);
    } else if (key == "numSockets") {
      count = value;
    } else {
      slips.check(where, key, socket_keys, channel_keys);
      set_field(defaults, key, value);
    }
  }
  if (name.empty()) refuse(Errc::invalid_argument, "it has no name; add name=CHANNEL");
  proto::check_name(proto::NameOf::channel, name);
  std::vector<SocketConfig> sockets;
  for (const std::string_view address : addresses) {
    set_field(defaults, "address", address);
    sockets.push_back(defaults);
  }
  fill_up(sockets, defaults, count);
  config.channels[name] = std::move(sockets);
}

/// Channels are parted by semicolons, by line ends, and as on FairMQ's command line by a blank before
/// `name=` or `CHANNEL:KEY=`.
std::vector<std::string_view> split_channels(std::string_view text) {
  std::vector<std::string_view> channels;
  for (std::string_view rest : split_at(text, ";\n")) {
    for (std::size_t at = 0; (at = rest.find_first_of(" \t", at)) != std::string_view::npos; ++at) {
      const std::string_view before = trimmed(rest.substr(0, at));
      const std::string_view next = rest.substr(at + 1);
      const std::size_t colon = next.find_first_of(":=, \t");
      const bool is_prefixed = colon != std::string_view::npos && next[colon] == ':' &&
                               starts_with_field(next.substr(colon + 1)) &&
                               before.find('=') != std::string_view::npos;
      if (before.empty() || before.ends_with(',') || (!next.starts_with("name=") && !is_prefixed)) continue;
      channels.push_back(before);
      rest.remove_prefix(std::exchange(at, 0) + 1);
    }
    channels.push_back(rest);
  }
  return channels;
}

}  // namespace

std::span<const SocketConfig> ChannelConfig::find(std::string_view channel) const {
  const auto found = channels.find(channel);
  return found == channels.end() ? std::span<const SocketConfig>() : found->second;
}

bool ChannelConfig::is_network_only() const {
  for (const auto& [name, sockets] : channels) {
    if (std::ranges::count(sockets, Transport::shmem, &SocketConfig::transport) != 0) return false;
  }
  return !channels.empty() || transport != Transport::shmem;
}

ChannelConfig load_channel_config(const Given<SessionOptions>& given, const LogHandler& warn) {
  std::optional<Transport> transport = known(given[&SessionOptions::transport], "transport");
  if (const auto named = or_environment({}, "SHMBROKER_TRANSPORT"); named && !transport)
    transport = within("$SHMBROKER_TRANSPORT", [&] { return to_transport(*named); });
  ChannelConfig config{transport.value_or(Transport::shmem), transport.has_value()};
  Slips slips(warn);

  if (const auto path = or_environment(given[&SessionOptions::mq_config], "SHMBROKER_MQ_CONFIG");
      path && !path->empty()) {
    const std::string where = "the file " + quote(*path);
    within(where, [&] {
      const Json file = load_config_json(*path, is_ignored_everywhere);
      const auto id = or_environment(given[&SessionOptions::id], "SHMBROKER_ID");
      read_device(choose_device(list_devices(file, where, slips), id), where, slips, config);
    });
  }
  const std::vector<std::string> strings = given[&SessionOptions::channel_config].value_or(
      std::vector{or_environment({}, "SHMBROKER_CHANNEL_CONFIG").value_or("")});
  for (const std::string& string : strings) {
    for (const std::string_view one : split_channels(string)) {
      const std::string where = "the channel configuration " + quote(one.substr(0, 200));
      within(where, [&] { read_string(one, where, slips, config); });
    }
  }
  return config;
}

}  // namespace shmbroker::detail
