#include "client/network/channel_config.hpp"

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

void expect_keys(const Json& object, std::span<const std::string_view> known) {
  for (const auto& [key, value] : as_object(object).items()) {
    if (std::ranges::count(known, key) == 0)
      refuse(Errc::invalid_argument, quote(key.substr(0, 64)), ": unknown field; ",
             proto::suggest(key, known));
  }
}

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
    if (found == object.end()) continue;
    within(quote(key), [&] {
      if (!found->is_array()) return things.push_back(&as_object(*found));
      for (const Json& element : *found) things.push_back(&as_object(element));
    });
  }
  return things;
}

std::vector<SocketConfig> read_channel(const Json& channel, Transport transport) {
  SocketConfig defaults{.transport = transport};
  for (const auto& [key, value] : channel.items()) {
    if (key != "name" && key != "socket" && key != "sockets") set_field(defaults, key, text_at(channel, key));
  }
  std::vector<SocketConfig> sockets;
  for (const Json* socket : list_at(channel, "socket")) {
    SocketConfig& config = sockets.emplace_back(defaults);
    within(proto::text("socket ", sockets.size() - 1), [&] {
      for (const auto& [key, value] : socket->items()) set_field(config, key, text_at(*socket, key));
    });
  }
  return sockets.empty() ? std::vector{defaults} : sockets;
}

const Json& choose_device(const Json& file, const std::optional<std::string>& id) {
  expect_keys(file, proto::spellings("fairMQOptions"));
  const std::vector<const Json*> devices =
      file.empty() ? std::vector<const Json*>() : list_at(as_object(file.front()), "device");
  if (!file.empty()) expect_keys(file.front(), proto::spellings("devices", "device"));
  if (devices.empty()) refuse(Errc::invalid_argument, "it has no device; list them in fairMQOptions.devices");
  const Json* chosen = !id && devices.size() == 1 ? devices.front() : nullptr;
  std::string ids;
  for (const Json* device : devices) {
    expect_keys(*device, proto::spellings("id", "key", "channels", "channel", "transport"));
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

void read_device(const Json& device, bool has_transport, ChannelConfig& config) {
  if (const std::string transport = text_at(device, "transport"); !transport.empty()) {
    const Transport named = within("\"transport\"", [&] { return to_transport(transport); });
    if (!has_transport) config.transport = named;
  }
  for (const Json* channel : list_at(device, "channel")) {
    const std::string name = text_at(*channel, "name");
    proto::check_name(proto::NameOf::channel, name);
    within("channel " + quote(name), [&] {
      if (!config.channels.emplace(name, read_channel(*channel, config.transport)).second)
        refuse(Errc::invalid_argument, "it is given twice; put its sockets in one list");
    });
  }
}

/// Each address makes a sub-channel.
void read_string(std::string_view text, ChannelConfig& config) {
  std::string name;
  SocketConfig defaults{.transport = config.transport};
  std::vector<std::string_view> addresses;
  for (const std::string_view field : split_at(text, ",")) {
    const std::size_t equals = field.find('=');
    const std::string_view key = trimmed(field.substr(0, equals));
    const std::string_view value = trimmed(field.substr(equals + 1));
    if (key == "name" || (equals == std::string_view::npos && field.data() == trimmed(text).data())) {
      if (!name.empty())
        refuse(Errc::invalid_argument, "it has two names; give each channel a string of its own");
      name = value;
    } else if (equals == std::string_view::npos) {
      refuse(Errc::invalid_argument, quote(field.substr(0, 64)),
             " has no value; write KEY=VALUE, with commas between");
    } else if (key == "address") {
      addresses.push_back(value);
    } else {
      set_field(defaults, key, value);
    }
  }
  if (name.empty()) refuse(Errc::invalid_argument, "it has no name; add name=CHANNEL");
  proto::check_name(proto::NameOf::channel, name);
  std::vector<SocketConfig>& sockets = config.channels[name];
  sockets.assign(std::max<std::size_t>(addresses.size(), 1), defaults);
  for (std::size_t index = 0; index < addresses.size(); ++index)
    set_field(sockets[index], "address", addresses[index]);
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

ChannelConfig load_channel_config(const Given<SessionOptions>& given) {
  std::optional<Transport> transport = known(given[&SessionOptions::transport], "transport");
  if (const auto named = or_environment({}, "SHMBROKER_TRANSPORT"); named && !transport)
    transport = within("$SHMBROKER_TRANSPORT", [&] { return to_transport(*named); });
  ChannelConfig config{transport.value_or(Transport::shmem)};

  if (const auto path = or_environment(given[&SessionOptions::mq_config], "SHMBROKER_MQ_CONFIG");
      path && !path->empty()) {
    within("the file " + quote(*path), [&] {
      const Json file = load_config_json(*path);
      read_device(choose_device(file, or_environment(given[&SessionOptions::id], "SHMBROKER_ID")),
                  transport.has_value(), config);
    });
  }
  const std::vector<std::string> strings = given[&SessionOptions::channel_config].value_or(
      std::vector{or_environment({}, "SHMBROKER_CHANNEL_CONFIG").value_or("")});
  for (const std::string& string : strings) {
    for (const std::string_view one : split_at(string, ";\n"))
      within("the channel configuration " + quote(one.substr(0, 200)), [&] { read_string(one, config); });
  }
  return config;
}

}  // namespace shmbroker::detail
