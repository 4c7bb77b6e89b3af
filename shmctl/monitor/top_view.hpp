// What `shmctl top` shows, as lines of text.
#pragma once

#include <string>
#include <vector>

#include "monitor/sample.hpp"

namespace shmctl {

struct Line {
  enum class Style : std::uint8_t { plain, title, heading, alarm };
  std::string text{};
  Style style = Style::plain;
};

/// No line is wider than `width`. Without an `earlier` look there are no rates.
std::vector<Line> view_of(const Sample* earlier, const Sample& sample, std::size_t width);

/// `text` on as many lines as it needs.
std::vector<Line> wrapped(const std::string& text, Line::Style style, std::size_t width);

}  // namespace shmctl
