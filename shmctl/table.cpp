#include "table.hpp"

#include <algorithm>
#include <array>
#include <clocale>
#include <cwchar>
#include <iostream>
#include <map>

namespace shmctl {
namespace {

struct Prefix {
  std::size_t bytes = 0;
  std::size_t width = 0;
};

/// The longest run of whole characters at the start of `text` that is no wider than `limit`.
Prefix prefix_within(std::string_view text, std::size_t limit) {
  static const locale_t utf8 =
      ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);  // NOLINT(misc-misplaced-const)
  locale_t previous = ::uselocale(utf8);
  Prefix prefix;
  while (prefix.bytes < text.size()) {
    const std::string_view rest = text.substr(prefix.bytes);
    wchar_t wide = 0;
    std::mbstate_t state{};
    const std::size_t length =
        std::mbrtowc(&wide, rest.data(), rest.size(), &state);  // NOLINT(concurrency-mt-unsafe)
    const bool valid = length >= 1 && length <= rest.size();
    const std::size_t width = valid && ::wcwidth(wide) >= 0 ? static_cast<std::size_t>(::wcwidth(wide)) : 1;
    if (prefix.width + width > limit) break;
    prefix = {prefix.bytes + (valid ? length : 1), prefix.width + width};
  }
  ::uselocale(previous);
  return prefix;
}

}  // namespace

std::size_t width_of(std::string_view text) { return prefix_within(text, SIZE_MAX).width; }

std::string cut_to(std::string_view text, std::size_t width) {
  if (width_of(text) <= width) return std::string(text);
  return width == 0 ? "" : std::string(text.substr(0, prefix_within(text, width - 1).bytes)) + '~';
}

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    right_.push_back(heading.starts_with('>'));
    if (right_.back()) heading.erase(0, 1);
  }
  add(std::move(headings));
}

void Table::print() const {
  for (const std::string& line : lines()) std::cout << line << '\n';
}

std::vector<std::string> Table::lines(std::size_t width, const std::vector<std::string>& expendable) const {
  constexpr std::size_t gap = 2;
  constexpr std::size_t short_name = 20;  // a longer one gives way before any column does
  std::map<std::size_t, std::size_t> widths;
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  const auto excess = [&] {
    std::size_t total = gap * (widths.size() - 1);
    for (const auto& [column, its] : widths) total += its;
    return total - std::min(total, width);
  };
  const std::size_t full_name = widths[0];
  widths[0] = std::min(full_name, short_name);
  const std::vector<std::string>& headings = rows_.front();
  for (const std::string& heading : expendable) {
    const auto column = static_cast<std::size_t>(std::ranges::find(headings, heading) - headings.begin());
    if (excess() != 0) widths.erase(column);
  }
  widths[0] = full_name;
  widths[0] -= std::min(excess(), full_name - width_of(headings.front()));

  std::vector<std::string> lines;
  for (const auto& row : rows_) {
    std::string line;
    for (const auto& [column, its] : widths) {
      const std::string cell = column < row.size() ? cut_to(row[column], its) : "";
      const std::string padding(its - width_of(cell) + gap, ' ');
      line += right_.at(column) ? padding.substr(gap) + cell + padding.substr(0, gap) : cell + padding;
    }
    lines.push_back(cut_to(line.erase(line.find_last_not_of(' ') + 1), width));
  }
  return lines;
}

std::string format_age(std::chrono::seconds age) {
  const auto seconds = age.count();
  if (seconds < 120) return std::to_string(seconds) + " s";
  return seconds < 7200 ? std::to_string(seconds / 60) + " min" : std::to_string(seconds / 3600) + " h";
}

}  // namespace shmctl
