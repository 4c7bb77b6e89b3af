// Sizes in bytes, as people type and read them.
#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "proto/text.hpp"

namespace shmbroker::proto {
namespace {

constexpr std::array<std::string_view, 7> units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};

[[noreturn]] void refuse_size(std::string_view typed, std::string_view cause) {
  refuse(Errc::invalid_argument, quote(typed.substr(0, 64)), " is not a size: ", cause,
         "; write it like 4096, 4MiB or 1.5GiB");
}

/// In lower case, with the no-break spaces of word processors as plain ones, and none at the ends.
std::string normalise(std::string_view typed) {
  std::string plain(typed);
  for (const std::string_view space : {"\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x89", "\t"}) {
    for (auto at = plain.find(space); at != std::string::npos; at = plain.find(space, at)) {
      plain.replace(at, space.size(), 1, ' ');
    }
  }
  std::ranges::transform(plain, plain.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  plain.erase(0, plain.find_first_not_of(' '));
  plain.erase(plain.find_last_not_of(' ') + 1);
  return plain;
}

/// The power of two that a unit stands for, or -1.
int shift_of(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 0;
  const auto prefix = std::string_view("kmgtp").find(unit.front());
  unit.remove_prefix(1);
  if (unit.starts_with('i')) unit.remove_prefix(1);
  const bool known = unit.empty() || unit == "b" || unit == "byte" || unit == "bytes";
  return prefix != std::string_view::npos && known ? 10 * static_cast<int>(prefix + 1) : -1;
}

}  // namespace

std::string format_size(std::uint64_t bytes) {
  std::size_t unit = 0;
  auto value = static_cast<double>(bytes);
  for (; value >= 1024 && unit + 1 < units.size(); ++unit) value /= 1024;
  const auto hundredths = static_cast<std::uint64_t>(std::llround(value * 100));
  std::string number = text(hundredths / 100, ".", hundredths / 10 % 10, hundredths % 10);
  number.erase(number.find_last_not_of('0') + 1);
  if (number.back() == '.') number.pop_back();
  return text(number, " ", units.at(unit));
}

std::string format_exact_size(std::uint64_t bytes) {
  std::uint64_t whole = bytes;
  while (whole >= 1024 && whole % 1024 == 0) whole /= 1024;
  return whole < 1024 ? format_size(bytes) : text(format_size(bytes), " (", bytes, " bytes)");
}

std::uint64_t parse_size(std::string_view typed) {
  const std::string plain = normalise(typed);
  if (plain.starts_with('-')) refuse_size(typed, "it is negative");
  if (plain.find(',') != std::string::npos) refuse_size(typed, "a comma can mean decimals or thousands");
  const std::string_view number = std::string_view(plain).substr(0, plain.find_first_not_of("0123456789."));
  std::string_view unit = std::string_view(plain).substr(number.size());
  while (unit.starts_with(' ')) unit.remove_prefix(1);

  double value = 0;
  const char* end = number.data() + number.size();
  const auto read = std::from_chars(number.data(), end, value, std::chars_format::fixed);
  if (read.ec != std::errc{} || read.ptr != end) refuse_size(typed, "it does not start with a number");
  const int shift = shift_of(unit);
  if (shift < 0) refuse_size(typed, "the unit is not one of B, KiB, MiB, GiB and TiB");
  if (shift == 0 && value != std::floor(value)) refuse_size(typed, "it is not a whole number of bytes");
  value = std::ldexp(value, shift);
  if (value >= 0x1p53) refuse_size(typed, "it is 8 PiB or more");  // below that, a double is exact
  return static_cast<std::uint64_t>(std::llround(value));
}

}  // namespace shmbroker::proto
