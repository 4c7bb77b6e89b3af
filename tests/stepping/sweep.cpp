#include "sweep.hpp"

#include <cstdlib>
#include <iostream>
#include <map>

#include "trial.hpp"

namespace stepping {
namespace {

/// A daemon logs at most 1,000 lines about one user in 30 s, and an audit may need the line about its kill.
constexpr std::size_t points_per_daemon = 100;

/// What the kills after each change and system call have shown.
struct Survey {
  Outcomes outcomes;
  std::map<unsigned, std::string> outcome_after;  // that many changes
  Trace trace;                                    // of the whole act
};

Survey kill_after_each_change(const Scenario& scenario) {
  testing::Daemon daemon;
  Survey survey;
  unsigned kills = 0;
  for (Place target; !survey.trace.is_complete; ++kills) {
    Trial trial = kill_after_steps(daemon, scenario, target);
    const Place reached = trial.trace.points.back().place;
    if (survey.outcomes.empty() || survey.outcomes.back() != trial.outcome)
      survey.outcomes.push_back(trial.outcome);
    survey.outcome_after.try_emplace(reached.changes, trial.outcome);
    survey.trace = std::move(trial.trace);
    target = {reached.changes, reached.system_calls + 1, 0};  // or the next change, if that comes first
  }
  std::cout << kills << " kills in " << survey.trace.points.size() - 1 << " instructions\n";
  return survey;
}

void kill_after_each_instruction(const Scenario& scenario, const Survey& survey) {
  const std::size_t instructions = survey.trace.points.size() - 1;
  unsigned stepped = 0;
  std::optional<testing::Daemon> daemon;
  // The survey has the kills before the first instruction and after the last.
  for (std::size_t point = 1; point < instructions; ++point) {
    if (point % points_per_daemon == 1) daemon.emplace();
    const auto refuse = [&](const std::string& outcome) {
      throw std::runtime_error("a kill at instruction " + std::to_string(point) +
                               " does not end as one after the last change does, but with: " + outcome);
    };
    const Place place = survey.trace.points[point].place;
    const std::optional<std::string> outcome = kill_at_breakpoint(*daemon, scenario, survey.trace, point);
    if (outcome == survey.outcome_after.at(place.changes)) continue;
    if (outcome && std::ranges::count(survey.outcomes, *outcome) == 0) refuse(*outcome);
    // The victim may have gone another way than in the trace. Only stepping knows how far it has come.
    const Trial trial = kill_after_steps(*daemon, scenario, place);
    if (trial.outcome != survey.outcome_after.at(trial.trace.points.back().place.changes))
      refuse(trial.outcome);
    ++stepped;
  }
  std::cout << instructions - 1 << " more kills, of which " << stepped << " needed stepping\n";
}

}  // namespace

bool is_long_run() {
  const char* value = std::getenv("SHMBROKER_TEST_LONG");  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr && std::string_view(value) == "1";
}

Outcomes sweep(const Scenario& scenario) {
  const Survey survey = kill_after_each_change(scenario);
  if (is_long_run()) kill_after_each_instruction(scenario, survey);
  return survey.outcomes;
}

}  // namespace stepping
