// Aligned tables for people.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "os/users.hpp"

namespace shmctl {

class Table {
 public:
  /// A heading that starts with '>' is for a column that is aligned to the right.
  explicit Table(std::vector<std::string> headings);

  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  void print() const;

  /// The headings, then each row. Where they are wider than `width`, the columns in `expendable` go, in that
  /// order, and the first column is cut short.
  [[nodiscard]] std::vector<std::string> lines(std::size_t width = SIZE_MAX,
                                               const std::vector<std::string>& expendable = {}) const;

 private:
  std::vector<bool> right_;
  std::vector<std::vector<std::string>> rows_;
};

/// In terminal columns. Names are UTF-8 whatever the user's locale is.
std::size_t width_of(std::string_view text);
/// No wider than `width`, with a '~' in place of what is left out.
std::string cut_to(std::string_view text, std::size_t width);

/// The name, or the number if it has none.
using shmbroker::os::user_name;
std::string format_age(std::chrono::seconds age);

}  // namespace shmctl
