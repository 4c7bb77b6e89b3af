// Converts between JSON and any struct that has a `fields` list. Reading is strict about types and ranges.
// It brings in the JSON library, so only source files that encode include it.
#pragma once

#include <algorithm>
#include <concepts>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "proto/names.hpp"
#include "proto/text.hpp"

namespace shmbroker::proto {

using Json = nlohmann::json;

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class T>
Json to_json_value(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else if constexpr (std::integral<T> || std::same_as<T, std::string>) {
    return value;
  } else if constexpr (is_a<T, std::optional>) {
    return value ? to_json_value(*value) : Json();
  } else if constexpr (is_a<T, std::vector>) {
    Json array = Json::array();
    for (const auto& element : value) array.push_back(to_json_value(element));
    return array;
  } else {
    Json object = Json::object();
    T::fields(value, [&](const char* key, const auto& field) {
      if (Json converted = to_json_value(field); !converted.is_null()) object[key] = std::move(converted);
    });
    return object;
  }
}

inline void expect_field(bool holds, const char* key, const char* kind) {
  if (!holds) refuse(Errc::protocol_error, "malformed message: \"", key, "\" is not ", kind);
}

template <class T>
void from_json_value(const Json& json, const char* key, T& value) {
  if constexpr (std::is_enum_v<T>) {
    expect_field(json.is_string(), key, "a string");
    const auto names = names_of(T{});
    const auto found = std::ranges::find(names, json.get_ref<const std::string&>());
    expect_field(found != names.end(), key, "a value that this release knows");
    value = static_cast<T>(found - names.begin());
  } else if constexpr (std::same_as<T, bool>) {
    expect_field(json.is_boolean(), key, "true or false");
    value = json.get<bool>();
  } else if constexpr (std::unsigned_integral<T>) {
    expect_field(json.is_number_unsigned() && json.get<std::uint64_t>() <= std::numeric_limits<T>::max(), key,
                 "a whole number in range");
    value = json.get<T>();
  } else if constexpr (std::same_as<T, std::string>) {
    expect_field(json.is_string(), key, "a string");
    value = json.get<std::string>();
  } else if constexpr (is_a<T, std::optional>) {
    if (!json.is_null()) from_json_value(json, key, value.emplace());
  } else if constexpr (is_a<T, std::vector>) {
    expect_field(json.is_array(), key, "an array");
    for (const Json& element : json) from_json_value(element, key, value.emplace_back());
  } else {
    expect_field(json.is_object(), key, "an object");
    T::fields(value, [&](const char* name, auto& field) {
      if (const auto found = json.find(name); found != json.end()) from_json_value(*found, name, field);
    });
  }
}

}  // namespace shmbroker::proto
