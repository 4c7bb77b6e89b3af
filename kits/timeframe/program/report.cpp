#include "report.hpp"

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace shmtimeframe {
namespace {

using namespace shmbroker::timeframe;

struct Bin {
  std::uint64_t from;
  std::uint64_t count;
};

/// Of equal, round widths. None is narrower than the histogram's own buckets.
std::vector<Bin> bins_of(const Histogram& histogram, std::uint64_t most_bins) {
  std::vector<Bin> bins;
  if (histogram.count() == 0) return bins;
  const std::uint64_t least = histogram.quantile(0) * 99 / 100;
  const std::uint64_t most = histogram.quantile(1);
  std::uint64_t width = 1;
  for (unsigned step = 0; width < std::max((most - least) / most_bins, most / 100); ++step)
    width = step % 3 == 1 ? width / 2 * 5 : width * 2;
  for (std::uint64_t from = least / width * width; histogram.count_below(from) < histogram.count();
       from += width) {
    const std::uint64_t count = histogram.count_below(from + width) - histogram.count_below(from);
    if (count != 0 || !bins.empty()) bins.push_back({from, count});
  }
  return bins;
}

std::string role_name(Role role) {
  return std::array{"sampler", "sender", "builder"}.at(static_cast<std::size_t>(role));
}

}  // namespace

std::string name_of(Place place) {
  return role_name(place.role) + (place.role == Role::sampler ? "" : " " + std::to_string(place.index));
}

Report::Report(Place place, bool is_json)
    : is_json_(is_json),
      line_(is_json
                ? R"({"role": ")" + role_name(place.role) + R"(", "index": )" + std::to_string(place.index)
                : name_of(place) + ":") {}

void Report::add(const std::string& name, std::uint64_t value) {
  line_ += (is_json_ ? ", \"" + name + "\": " : " " + name + "=") + std::to_string(value);
}

void Report::add(const std::string& name, const std::string& title, const Histogram& histogram) {
  const std::vector<Bin> bins = bins_of(histogram, is_json_ ? 100 : 16);
  std::ostringstream out;
  if (is_json_) {
    for (const Bin& bin : bins)
      out << (&bin == bins.data() ? "[" : ", [") << bin.from << ", " << bin.count << ']';
    line_ += ", \"" + name + "\": [" + out.str() + "]";
    return;
  }
  if (bins.empty()) return;
  const std::uint64_t tallest = std::ranges::max(bins, {}, &Bin::count).count;
  out << "  " << title << ", ms\n" << std::fixed << std::setprecision(2);
  for (const Bin& bin : bins) {
    out << std::setw(12) << static_cast<double>(bin.from) / 1000 << std::setw(8) << bin.count << ' '
        << std::string((bin.count * 50 + tallest - 1) / tallest, '#') << '\n';
  }
  pictures_ += out.str();
}

void Report::print() const { std::cout << line_ + (is_json_ ? "}\n" : "\n") + pictures_ << std::flush; }

}  // namespace shmtimeframe
