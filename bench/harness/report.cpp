#include "harness/report.hpp"

#include <sys/utsname.h>

#include <fstream>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

#include <shmbroker/text.hpp>

#include "harness/cores.hpp"
#include "harness/statistics.hpp"

namespace bench {
namespace {

using Json = nlohmann::ordered_json;

struct Verdict {
  Ratio ratio;
  Placement placement;
  double value;

  [[nodiscard]] bool has_target() const { return ratio.at_least || ratio.at_most; }
  [[nodiscard]] bool is_met() const {
    return value >= ratio.at_least.value_or(value) && value <= ratio.at_most.value_or(value);
  }
};

std::vector<Verdict> verdicts_of(const Suite& suite) {
  std::vector<Verdict> verdicts;
  for (Ratio ratio : suite.ratios) {
    if (ratio.figure.empty()) ratio.figure = suite.figures.front();
    if (ratio.peer_figure.empty()) ratio.peer_figure = ratio.figure;
    const auto own = std::ranges::find(suite.cases, ratio.name, &Case::name);
    const auto peer = std::ranges::find(suite.cases, ratio.peer, &Case::name);
    if (own == suite.cases.end() || peer == suite.cases.end()) continue;
    for (const Placement placement : placements) {
      const auto above = spread_of(*own, ratio.figure, placement);
      const auto below = spread_of(*peer, ratio.peer_figure, placement);
      if (above && below) verdicts.push_back({ratio, placement, above->median / below->median});
    }
  }
  return verdicts;
}

/// Three digits, or all that stand before the point.
std::string rounded(double value) {
  std::ostringstream text;
  text << std::setprecision(3);
  if (value >= 100) text << std::fixed << std::setprecision(0);
  text << value;
  return text.str();
}

/// The first column's text stands left, and so does the last's.
void print_rows(std::ostream& out, const std::vector<std::vector<std::string>>& rows, bool ends_in_text) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  for (const auto& row : rows) {
    out << std::left << std::setw(static_cast<int>(widths[0])) << row[0] << std::right;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const bool is_text = ends_in_text && column + 1 == row.size();
      out << "  " << std::setw(is_text ? 0 : static_cast<int>(widths[column])) << row[column];
    }
    out << '\n';
  }
}

void print_ratios(std::ostream& out, const Suite& suite) {
  std::vector<std::vector<std::string>> rows{{"", "cores", "ratio", "to"}};
  for (const Verdict& verdict : verdicts_of(suite)) {
    const Ratio& ratio = verdict.ratio;
    std::string to =
        ratio.peer_figure == ratio.figure ? ratio.peer : ratio.figure + " to " + ratio.peer_figure;
    if (ratio.at_least) to += "; at least " + rounded(*ratio.at_least);
    if (ratio.at_most) to += "; at most " + rounded(*ratio.at_most);
    if (verdict.has_target()) to += verdict.is_met() ? ": met" : ": MISSED";
    rows.push_back({ratio.name, name_of(verdict.placement), rounded(verdict.value), to});
  }
  if (rows.size() > 1) print_rows(out << '\n', rows, true);
}

Json machine() {
  std::ifstream info("/proc/cpuinfo");
  std::string processor;
  for (std::string line; processor.empty() && std::getline(info, line);) {
    if (line.starts_with("model name")) processor = line.substr(line.find(':') + 2);
  }
  utsname names{};
  ::uname(&names);
  return {{"processor", processor}, {"cores", core_count()}, {"kernel", names.release}};
}

Json json_of(const Suite& suite, const Case& measured) {
  Json json{{"name", measured.name},
            {"installed", measured.driver || measured.unpinned},
            {"failed", measured.has_failed},
            {"medians", Json::object()},
            {"samples", Json::array()}};
  for (const Placement placement : placements) {
    for (const std::string& figure : suite.figures) {
      if (const auto spread = spread_of(measured, figure, placement))
        json["medians"][name_of(placement)][figure] = spread->median;
    }
  }
  for (const Sample& sample : measured.samples) {
    json["samples"].push_back({{"placement", name_of(sample.placement)},
                               {"probe_ns", sample.probe_ns},
                               {"figures", sample.figures}});
  }
  return json;
}

Json json_of(const Verdict& verdict) {
  const Ratio& ratio = verdict.ratio;
  Json json{{"name", ratio.name},
            {"figure", ratio.figure},
            {"peer", ratio.peer},
            {"peer_figure", ratio.peer_figure},
            {"placement", name_of(verdict.placement)},
            {"ratio", verdict.value}};
  if (ratio.at_least) json["at_least"] = *ratio.at_least;
  if (ratio.at_most) json["at_most"] = *ratio.at_most;
  if (verdict.has_target()) json["met"] = verdict.is_met();
  return json;
}

}  // namespace

std::optional<Spread> spread_of(const Case& measured, const std::string& figure, Placement placement) {
  std::vector<double> values;
  for (const Sample& sample : measured.samples) {
    if (sample.placement == placement && sample.figures.contains(figure))
      values.push_back(sample.figures.at(figure));
  }
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  const double median = (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
  return Spread{median, values.front(), values.back(), values.size()};
}

std::string name_of(Placement placement) {
  return std::array{"close", "near", "far", "any"}.at(static_cast<std::size_t>(placement));
}

void print_table(std::ostream& out, const Suite& suite) {
  std::vector<std::vector<std::string>> rows{{"", "cores", "slices", suite.figures.front(), "least", "most"}};
  rows[0].insert(rows[0].end(), suite.figures.begin() + 1, suite.figures.end());
  for (const Case& measured : suite.cases) {
    if (measured.has_failed) {
      rows.push_back({measured.name, "", "", "failed"});
    } else if (measured.samples.empty()) {
      rows.push_back({measured.name, "", "", measured.driver ? "cores moved" : "not installed"});
    }
    for (const Placement placement : placements) {
      const auto count = std::ranges::count(measured.samples, placement, &Sample::placement);
      if (count == 0) continue;
      std::vector<std::string>& row = rows.emplace_back();
      row = {measured.name, name_of(placement), std::to_string(count)};
      for (const std::string& figure : suite.figures) {
        const auto spread = spread_of(measured, figure, placement);
        row.push_back(spread ? rounded(spread->median) : "");
        if (figure != suite.figures.front()) continue;
        row.push_back(spread && count > 1 ? rounded(spread->least) : "");
        row.push_back(spread && count > 1 ? rounded(spread->most) : "");
      }
    }
  }
  print_rows(out << '\n' << suite.name << ": " << suite.title << "\n\n", rows, false);
  print_ratios(out, suite);
  out.flush();
}

void write_json(const std::filesystem::path& file, const std::vector<Suite>& suites) {
  Json all{{"release", shmbroker::version()}, {"machine", machine()}, {"suites", Json::array()}};
  for (const Suite& suite : suites) {
    Json json{
        {"name", suite.name}, {"title", suite.title}, {"cases", Json::array()}, {"ratios", Json::array()}};
    for (const Case& measured : suite.cases) json["cases"].push_back(json_of(suite, measured));
    for (const Verdict& verdict : verdicts_of(suite)) json["ratios"].push_back(json_of(verdict));
    all["suites"].push_back(std::move(json));
  }
  if (!(std::ofstream(file) << all.dump(1) << '\n' << std::flush))
    throw std::runtime_error("cannot write " + shmbroker::quote(file.string()) + "; choose another --out");
}

}  // namespace bench
