#include "table.hpp"

#include <pwd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cwchar>
#include <iostream>

namespace shmctl {
namespace {

/// In terminal columns. Names are UTF-8 whatever the user's locale is.
std::size_t width_of(std::string_view text) {
  static const locale_t utf8 =
      ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);  // NOLINT(misc-misplaced-const)
  locale_t previous = ::uselocale(utf8);
  std::size_t width = 0;
  std::mbstate_t state{};
  while (!text.empty()) {
    wchar_t wide = 0;
    const std::size_t length =
        std::mbrtowc(&wide, text.data(), text.size(), &state);  // NOLINT(concurrency-mt-unsafe)
    const bool valid = length >= 1 && length <= text.size();
    width += valid && ::wcwidth(wide) >= 0 ? static_cast<std::size_t>(::wcwidth(wide)) : 1;
    text.remove_prefix(valid ? length : 1);
  }
  ::uselocale(previous);
  return width;
}

}  // namespace

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    right_.push_back(heading.starts_with('>'));
    if (right_.back()) heading.erase(0, 1);
  }
  add(std::move(headings));
}

void Table::print() const {
  std::vector<std::size_t> widths(right_.size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), width_of(row[i]));
  }
  for (const auto& row : rows_) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      line += (right_[i] ? padding + row[i] : row[i] + padding) + "  ";
    }
    std::cout << line.erase(line.find_last_not_of(' ') + 1) << '\n';
  }
}

std::string user_name(std::uint32_t uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  ::getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? entry.pw_name : std::to_string(uid);
}

std::string format_age(std::chrono::seconds age) {
  const auto seconds = age.count();
  if (seconds < 120) return std::to_string(seconds) + " s";
  return seconds < 7200 ? std::to_string(seconds / 60) + " min" : std::to_string(seconds / 3600) + " h";
}

}  // namespace shmctl
