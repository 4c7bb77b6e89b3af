// From a file as people save it to strict JSON, and help with a word that is almost right.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace shmbroker::core {

/// UTF-8 with no byte order mark, '\n' line ends, and blanks in place of comments and trailing commas, so
/// that lines and columns stay where they were. Throws proto::Refusal.
std::string to_plain_json(std::string_view file);

/// `did you mean "x"?`, or the list of choices if none is near.
std::string suggest(std::string_view typed, std::span<const std::string_view> choices);

}  // namespace shmbroker::core
