// From a file as people save it to strict JSON, and help with a word that is almost right.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>

namespace shmbroker::proto {

/// UTF-8 with no byte order mark, '\n' line ends, and blanks in place of comments and trailing commas, so
/// that lines and columns stay where they were. Throws proto::Refusal.
std::string to_plain_json(std::string_view file);

using KeyTest = bool (*)(std::string_view key);
/// Refuses deep nesting, and a key that is given twice unless `is_ignored` holds for it. Throws Refusal.
nlohmann::json parse_config_json(const std::string& plain, KeyTest is_ignored = nullptr);
/// The start of a value, for an error.
std::string shown(const nlohmann::json& value);

/// `did you mean "x"?`, or the list of choices if none is near.
std::string suggest(std::string_view typed, std::span<const std::string_view> choices);
/// The choice that `typed` looks like a slip for, or nothing. It is stricter than suggest().
std::string_view near_miss(std::string_view typed, std::span<const std::string_view> choices);

}  // namespace shmbroker::proto
