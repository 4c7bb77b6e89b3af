#include "proto/config_text.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "proto/json_scan.hpp"
#include "proto/text.hpp"

namespace shmbroker::proto {
namespace {

/// Windows editors save UTF-16 with a byte order mark.
std::string from_utf16(std::string_view file, bool big_endian) {
  std::string out;
  for (std::size_t at = 2; at + 1 < file.size(); at += 2) {
    const unsigned code = static_cast<unsigned>(static_cast<unsigned char>(file[at + (big_endian ? 0 : 1)]))
                              << 8U |
                          static_cast<unsigned char>(file[at + (big_endian ? 1 : 0)]);
    const auto add = [&](unsigned byte) { out += static_cast<char>(byte); };
    if (code < 0x80) {
      add(code);
      continue;
    }
    // Surrogates pass through one by one: they are harmless in a comment, and the parser refuses them
    // elsewhere.
    if (code >= 0x800) add(0xe0U | code >> 12U);
    add(code >= 0x800 ? 0x80U | (code >> 6U & 0x3fU) : 0xc0U | code >> 6U);
    add(0x80U | (code & 0x3fU));
  }
  return out;
}

std::string decode(std::string_view file) {
  if (file.starts_with("\xff\xfe") || file.starts_with("\xfe\xff"))
    return from_utf16(file, file[0] == '\xfe');
  return std::string(file.substr(file.starts_with("\xef\xbb\xbf") ? 3 : 0));
}

std::size_t end_of_string(const std::string& text, std::size_t at) {
  for (++at; at < text.size() && text[at] != '"' && text[at] != '\n'; ++at) {
    if (text[at] == '\\') ++at;
  }
  return at + 1;
}

/// The end of the comment or no-break space at `at`, or `at` itself.
std::size_t end_of_blank(const std::string& text, std::size_t at) {
  const std::string_view rest = std::string_view(text).substr(at);
  if (rest.starts_with("\xc2\xa0")) return at + 2;
  if (rest.starts_with("//") || rest.starts_with('#')) return std::min(text.find('\n', at), text.size());
  if (!rest.starts_with("/*")) return at;
  const std::size_t close = text.find("*/", at + 2);
  if (close == std::string::npos) refuse(Errc::invalid_argument, "a /* comment is never closed; add */");
  return close + 2;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const bool same =
          std::tolower(static_cast<unsigned char>(letter)) == std::tolower(static_cast<unsigned char>(b[j]));
      diagonal = std::exchange(row[j + 1], std::min({row[j] + 1, row[j + 1] + 1, diagonal + (same ? 0 : 1)}));
    }
  }
  return row.back();
}

}  // namespace

std::string to_plain_json(std::string_view file) {
  std::string text = decode(file);
  if (text.find('\0') != std::string::npos) {
    refuse(Errc::invalid_argument, "it has NUL bytes; save it as UTF-8 text");
  }
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\r') text[at] = text[at + 1] == '\n' ? ' ' : '\n';
  }
  std::size_t comma = std::string::npos;
  for (std::size_t at = 0; at < text.size();) {
    if (const std::size_t end = end_of_blank(text, at); end != at) {
      for (; at < end; ++at) text[at] = text[at] == '\n' ? '\n' : ' ';
      continue;
    }
    const char next = text[at];
    if ((next == '}' || next == ']') && comma != std::string::npos) text[comma] = ' ';
    if (std::isspace(static_cast<unsigned char>(next)) == 0) comma = next == ',' ? at : std::string::npos;
    at = next == '"' ? end_of_string(text, at) : at + 1;
  }
  return text;
}

nlohmann::json parse_config_json(const std::string& plain, KeyTest is_ignored) {
  using Json = nlohmann::json;
  const int deepest = is_ignored == nullptr ? 10 : 32;
  std::array<std::set<std::string>, 34> keys;  // of the open object at each depth
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > deepest) refuse(Errc::invalid_argument, "it is nested too deeply; no key lies that far down");
    const auto level = static_cast<std::size_t>(depth);
    if (event == Json::parse_event_t::object_start) keys.at(level + 1).clear();
    if (event == Json::parse_event_t::key && !keys.at(level).insert(value.get<std::string>()).second &&
        (is_ignored == nullptr || !is_ignored(value.get<std::string>())))
      refuse(Errc::invalid_argument, quote(value.get<std::string>().substr(0, 128)),
             ": it is given twice; remove one",
             value == "socket" || value == "channel" || value == "device" ? ", or make them a list" : "");
  };
  try {
    return parse_checked(plain, watch, true);
  } catch (const Json::exception& error) {
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find(' ') + 1);
    refuse(Errc::invalid_argument, "it is not valid JSON: ", cause.substr(0, cause.find("; last read")));
  }
}

std::string shown(const nlohmann::json& value) { return value.dump(-1, ' ', true).substr(0, 64); }

std::string suggest(std::string_view typed, std::span<const std::string_view> choices) {
  typed = typed.substr(0, 64);
  const auto distance = [&](std::string_view choice) {
    return typed.find(choice) != std::string_view::npos ? 1 : edit_distance(typed, choice);
  };
  const auto nearest = std::ranges::min_element(choices, {}, distance);
  if (distance(*nearest) <= 2) return text("did you mean \"", *nearest, "\"?");
  std::string list;
  for (const std::string_view choice : choices) list += text(list.empty() ? "" : ", ", choice);
  return "use one of: " + list;
}

std::string_view near_miss(std::string_view typed, std::span<const std::string_view> choices) {
  if (typed.size() > 64) return {};
  const auto distance = [&](std::string_view choice) { return edit_distance(typed, choice); };
  const std::string_view nearest = *std::ranges::min_element(choices, {}, distance);
  // Two changes make any short word of another, unless they only swap letters.
  const bool allows_two = nearest.size() >= 6 || std::ranges::is_permutation(typed, nearest);
  return distance(nearest) <= (allows_two ? 2 : 1) ? nearest : std::string_view();
}

}  // namespace shmbroker::proto
