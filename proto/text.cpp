#include "proto/text.hpp"

#include <array>

namespace shmbroker::proto {
namespace {

/// The length of the printable UTF-8 character that `raw` starts with, or 0 if it starts with none.
std::size_t printable_length(std::string_view raw) {
  const auto lead = static_cast<unsigned char>(raw.front());
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = 2 + std::size_t{lead >= 0xe0} + std::size_t{lead >= 0xf0};
  if (raw.size() < length) return 0;
  std::uint32_t code = lead & (0x7fU >> length);
  for (const char byte : raw.substr(1, length - 1)) {
    const auto next = static_cast<unsigned char>(byte);
    if ((next & 0xc0U) != 0x80) return 0;
    code = code << 6U | (next & 0x3fU);
  }
  constexpr std::array<std::uint32_t, 3> lowest{0xa0, 0x800, 0x10000};  // 0xa0 leaves out the C1 controls
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool breaks_or_reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code >= lowest.at(length - 2) && code <= 0x10ffff && !surrogate && !breaks_or_reorders ? length : 0;
}

bool is_printable(std::string_view raw) {
  while (!raw.empty()) {
    const std::size_t length = printable_length(raw);
    if (length == 0) return false;
    raw.remove_prefix(length);
  }
  return true;
}

}  // namespace

std::string quote(std::string_view raw) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string out = "\"";
  while (!raw.empty()) {
    const std::size_t length = printable_length(raw);
    const auto byte = static_cast<unsigned char>(raw.front());
    if (length == 0) {
      out += {'\\', 'x', digits[byte >> 4U], digits[byte & 0xfU]};
    } else {
      if (byte == '"' || byte == '\\') out += '\\';
      out += raw.substr(0, length);
    }
    raw.remove_prefix(length == 0 ? 1 : length);
  }
  return out + '"';
}

void check_name(NameOf kind, std::string_view name) {
  constexpr std::array<std::string_view, 4> kinds{"session", "channel", "client", "region"};
  const std::string_view what = kinds.at(static_cast<std::size_t>(kind));
  if (name.empty()) refuse(Errc::invalid_argument, "the ", what, " name is empty; give it 1 to 255 bytes");
  if (name.size() > max_name_size) {
    refuse(Errc::invalid_argument, "the ", what, " name ", quote(name.substr(0, 32)), "... has ", name.size(),
           " bytes; shorten it to ", max_name_size);
  }
  if (!is_printable(name)) {
    refuse(Errc::invalid_argument, "the ", what, " name ", quote(name),
           " has a control character or is not UTF-8; use printable text");
  }
  if (kind == NameOf::session && name.find('/') != std::string_view::npos) {
    refuse(Errc::invalid_argument, "the session name ", quote(name), " has a '/'; use a name, not a path");
  }
}

void check_type(const std::optional<std::string>& type) {
  constexpr std::size_t most = 1024;
  if (type && (type->size() > most || !is_printable(*type))) {
    refuse(Errc::invalid_argument, "the type ", quote(type->substr(0, 64)),
           " is not printable text of up to ", most, " bytes; name it with the option `type`");
  }
}

std::string to_client_name(std::string_view raw) {
  std::string name;
  while (!raw.empty()) {
    const std::size_t length = printable_length(raw);
    const std::string_view next = length == 0 ? "?" : raw.substr(0, length);
    if (name.size() + next.size() > max_name_size) break;
    name += next;
    raw.remove_prefix(next.size());
  }
  return name.empty() ? "?" : name;
}

}  // namespace shmbroker::proto
