#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace shmbroker::proto {

/// Parses `text`, after `check(depth, event, value)` has seen the start of each object and array, and each
/// key. The check has a pass of its own that keeps nothing: with a callback, the library takes quadratic time
/// over the objects that it keeps in a list.
template <class Check>
nlohmann::json parse_checked(std::string_view text, Check check, bool throws) {
  const auto look = [&](int depth, nlohmann::json::parse_event_t event, const nlohmann::json& value) {
    check(depth, event, value);
    return false;
  };
  const auto nothing = nlohmann::json::parse(text, look, throws);
  return nlohmann::json::parse(text, nullptr, throws);
}

}  // namespace shmbroker::proto
