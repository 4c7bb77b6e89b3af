// Results as a table, as JSON and as plots.
#pragma once

#include <filesystem>
#include <ostream>

#include "harness/suite.hpp"

namespace bench {

struct Spread {
  double median;
  double least;
  double most;
  std::size_t count;
};
/// Empty if the case has no such sample.
std::optional<Spread> spread_of(const Case& measured, const std::string& figure, Placement placement);
std::string name_of(Placement placement);

void print_table(std::ostream& out, const Suite& suite);
void write_json(const std::filesystem::path& file, const std::vector<Suite>& suites);

}  // namespace bench
