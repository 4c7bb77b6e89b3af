// Aligned tables for people.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace shmctl {

class Table {
 public:
  /// A heading that starts with '>' is for a column that is aligned to the right.
  explicit Table(std::vector<std::string> headings);

  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  void print() const;

 private:
  std::vector<bool> right_;
  std::vector<std::vector<std::string>> rows_;
};

/// The name, or the number if it has none.
std::string user_name(std::uint32_t uid);
std::string format_age(std::chrono::seconds age);

}  // namespace shmctl
