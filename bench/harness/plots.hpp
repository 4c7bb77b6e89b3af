// Plots, as parts of gnuplot scripts.
#pragma once

#include <array>
#include <filesystem>

#include "harness/suite.hpp"

namespace bench {

/// The first figure of each case, for each placement.
std::string plot_bars(const Suite& suite);
/// The first figure against the size. Cases are named "LINE, SIZE".
std::string plot_against_size(const Suite& suite);
/// The histograms of the cases whose name ends so, a panel for each.
std::string plot_histograms(const Suite& suite, const std::string& ending);

/// A histogram has a figure for each of these: the share above the bound before, and at or under this one.
constexpr std::array<int, 15> histogram_bounds_ns{100,     200,     400,     800,     1600,
                                                  3200,    6400,    12'800,  25'600,  51'200,
                                                  102'400, 204'800, 409'600, 819'200, INT32_MAX};
inline std::string histogram_figure(int bound_ns) {
  return "bin_" + std::to_string(bound_ns) + "_ns_percent";
}

/// Writes FOLDER/NAME.svg. False if gnuplot is missing or fails.
bool write_plot(const std::filesystem::path& folder, const Suite& suite);

}  // namespace bench
