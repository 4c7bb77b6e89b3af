#include "monitor/doctor.hpp"

#include <algorithm>
#include <array>
#include <iomanip>
#include <iostream>

#include "session_json.hpp"

namespace shmctl {
namespace {

const char* name_of(Finding::Level level) {
  return std::array{"ok", "note", "warning", "failure"}.at(static_cast<std::size_t>(level));
}

void print_json(const Findings& findings) {
  Json array = Json::array();
  for (const Finding& finding : findings) {
    array.push_back({{"check", finding.check},
                     {"level", name_of(finding.level)},
                     {"detail", finding.detail},
                     {"remedy", finding.remedy.empty() ? Json() : Json(finding.remedy)}});
  }
  std::cout << array.dump(2) << '\n';
}

void print_text(const Findings& findings) {
  constexpr int level_width = 9;
  constexpr int check_width = 15;
  for (const Finding& finding : findings) {
    std::cout << std::left << std::setw(level_width) << name_of(finding.level) << std::setw(check_width)
              << finding.check << finding.detail << '\n';
    if (!finding.remedy.empty())
      std::cout << std::setw(level_width + check_width) << ""
                << "-> " << finding.remedy << '\n';
  }
}

}  // namespace

int doctor(bool json) {
  Findings findings;
  check_host(findings, check_daemon(findings));
  (json ? print_json : print_text)(findings);
  return std::ranges::count(findings, Finding::Level::failure, &Finding::level) == 0 ? 0 : 1;
}

}  // namespace shmctl
