#include "core/config.hpp"

#include <charconv>
#include <cmath>

#include "proto/config_text.hpp"
#include "proto/json_fields.hpp"

namespace shmbroker::core {
namespace {

using proto::Json;
using proto::quote;
using proto::shown;
using proto::suggest;

constexpr auto top_keys = proto::spellings("budget", "limits", "users", "log_level");
constexpr auto level_names = proto::spellings("debug", "info", "warning", "error");
/// For the listener, the loop, the log and the descriptors of one reply.
constexpr std::uint64_t own_fds = 32;

template <class... Parts>
[[noreturn]] void fail(const std::string& key, const Parts&... parts) {
  proto::refuse(Errc::invalid_argument, quote(key.substr(0, 128)), ": ", parts...);
}

void expect_object(const Json& value, const std::string& key) {
  if (!value.is_object()) fail(key, "it is ", shown(value), "; write an object, { ... }");
}

void expect_keys(const Json& object, const std::string& prefix, std::span<const std::string_view> known) {
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::find(known, key) == known.end())
      fail(prefix + key, "unknown key; ", suggest(key, known));
  }
}

std::string trimmed(const Json& value) {
  std::string text = value.get<std::string>();
  text.erase(0, text.find_first_not_of(" \t"));
  return text.erase(text.find_last_not_of(" \t") + 1);
}

/// A JSON number, or one in quotes.
std::optional<double> number_in(std::string_view text) {
  while (text.ends_with(' ')) text.remove_suffix(1);
  double number = 0;
  const auto read = std::from_chars(text.data(), text.data() + text.size(), number);
  if (read.ec != std::errc{} || read.ptr != text.data() + text.size() || !std::isfinite(number))
    return std::nullopt;
  return number;
}

std::uint64_t read_count(const Json& value, const std::string& key) {
  std::optional<double> number;
  if (value.is_number()) number = value.get<double>();
  if (value.is_string()) number = number_in(trimmed(value));
  if (!number || *number < 0 || *number >= 0x1p53 || *number != std::floor(*number)) {
    fail(key, "it is ", shown(value), "; write a whole number, 0 or more");
  }
  return static_cast<std::uint64_t>(*number);
}

std::uint64_t share_of(std::uint64_t whole, double percent) {
  return static_cast<std::uint64_t>(static_cast<double>(whole) * percent / 100) >> 20U << 20U;
}

std::uint64_t read_size(const Json& value, const std::string& key, std::uint64_t whole) {
  if (value.is_number()) return read_count(value, key);
  if (!value.is_string()) fail(key, "it is ", shown(value), "; write a size, such as \"64GiB\" or \"50%\"");
  const std::string text = trimmed(value);
  if (text.ends_with('%')) {
    const auto percent = number_in(std::string_view(text).substr(0, text.size() - 1));
    if (!percent || *percent < 0 || *percent > 100) fail(key, "it is ", shown(value), "; write 0% to 100%");
    return share_of(whole, *percent);
  }
  try {
    return proto::parse_size(text);
  } catch (const proto::Refusal& refusal) {
    fail(key, refusal.what());
  }
}

Amounts read_amounts(const Json& object, const std::string& key, Amounts amounts, std::uint64_t budget) {
  expect_object(object, key);
  expect_keys(object, key + ".", resource_names);
  for (const auto& [name, value] : object.items()) {
    const auto resource =
        static_cast<Resource>(std::ranges::find(resource_names, name) - resource_names.begin());
    const std::string path = proto::text(key, ".", name);
    amounts[resource] =
        resource == Resource::bytes ? read_size(value, path, budget) : read_count(value, path);
  }
  return amounts;
}

void read_users(const Json& users, const Machine& machine, Limits& limits) {
  expect_object(users, "users");
  for (const auto& [name, value] : users.items()) {
    const std::string key = "users." + name;
    const auto uid = machine.find_user(name);
    if (!uid) fail(key, "this machine has no such user; correct the name, or give the numeric uid");
    if (!limits.users.emplace(*uid, read_amounts(value, key, limits.each_user, limits.budget)).second) {
      fail(key, "user ", *uid, " is given twice; remove one");
    }
  }
}

Severity read_level(const Json& value) {
  std::string name = value.is_string() ? trimmed(value) : shown(value);
  std::ranges::transform(name, name.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  const auto* found = std::ranges::find(level_names, name == "warn" ? "warning" : name);
  if (found == level_names.end()) fail("log_level", "it is ", shown(value), "; ", suggest(name, level_names));
  return static_cast<Severity>(found - level_names.begin());
}

/// Exactly, in the largest unit that divides it.
std::string size_text(std::uint64_t bytes) {
  for (const std::string_view unit : {"B", "KiB", "MiB"}) {
    if (bytes % 1024 != 0 || bytes == 0) return proto::text(bytes, unit);
    bytes /= 1024;
  }
  return proto::text(bytes, "GiB");
}

Json to_json(const Amounts& amounts) {
  Json object;
  for (std::size_t i = 0; i < resource_names.size(); ++i) {
    const auto resource = static_cast<Resource>(i);
    object[std::string(resource_names.at(i))] =
        resource == Resource::bytes ? Json(size_text(amounts[resource])) : Json(amounts[resource]);
  }
  return object;
}

}  // namespace

Config parse_config(std::string_view file, const Machine& machine) {
  if (file.size() > max_config_size) {
    proto::refuse(Errc::invalid_argument, "it is larger than ", proto::format_size(max_config_size),
                  "; is it the right file?");
  }
  const std::string text = proto::to_plain_json(file);
  const Json root =
      text.find_first_not_of(" \t\n") == std::string::npos ? Json::object() : proto::parse_config_json(text);
  if (!root.is_object())
    proto::refuse(Errc::invalid_argument, "it holds ", shown(root), "; write an object, { ... }");
  expect_keys(root, "", top_keys);

  Config config;
  Limits& limits = config.limits;
  limits.budget = root.contains("budget") ? read_size(root["budget"], "budget", machine.memory)
                                          : share_of(machine.memory, 80);
  if (limits.budget < (1U << 20U)) {
    fail("budget", proto::format_size(limits.budget),
         " is too little; give 1MiB or more, with a unit or as a percentage");
  }
  limits.node_fds = machine.fds - std::min(machine.fds / 2, own_fds);
  limits.each_user[Resource::bytes] = limits.budget - limits.budget / 4;
  limits.each_user[Resource::sessions] = 256;
  limits.each_user[Resource::clients] = 2048;
  limits.each_user[Resource::channels] = 8192;
  limits.each_user[Resource::endpoints] = 32768;
  limits.each_user[Resource::fds] = std::min<std::uint64_t>(4096, limits.node_fds - limits.node_fds / 8);
  if (root.contains("limits"))
    limits.each_user = read_amounts(root["limits"], "limits", limits.each_user, limits.budget);
  if (root.contains("users")) read_users(root["users"], machine, limits);
  if (root.contains("log_level")) config.log_level = read_level(root["log_level"]);
  return config;
}

std::string to_text(const Config& config) {
  Json root{{"budget", size_text(config.limits.budget)}, {"limits", to_json(config.limits.each_user)}};
  for (const auto& [uid, amounts] : config.limits.users)
    root["users"][std::to_string(uid)] = to_json(amounts);
  if (config.log_level) root["log_level"] = level_names.at(static_cast<std::size_t>(*config.log_level));
  return root.dump(2);
}

}  // namespace shmbroker::core
