#include "trial.hpp"

#include <csignal>
#include <tuple>

#include "tracing.hpp"

namespace stepping {
namespace {

bool is_before(Place a, Place b) {
  return std::tie(a.changes, a.system_calls, a.instructions) <
         std::tie(b.changes, b.system_calls, b.instructions);
}

Place place_after(Place place, Step step, bool changed) {
  if (changed) return {place.changes + 1, 0, 0};
  if (step == Step::system_call) return {place.changes, place.system_calls + 1, 0};
  return {place.changes, place.system_calls, place.instructions + 1};
}

/// While it lives, the victim is inside its act and the daemon is stopped, so every change is the victim's.
class InsideAct {
 public:
  InsideAct(testing::Daemon& daemon, Puppet& victim, const Scenario& scenario)
      : daemon_(daemon), victim_(victim), same_core_(victim.pid()) {
    victim.begin(scenario.act);
    daemon.process().stop();
  }
  InsideAct(const InsideAct&) = delete;
  InsideAct& operator=(const InsideAct&) = delete;
  ~InsideAct() {
    victim_.kill();
    daemon_.process().signal(SIGCONT);
  }

 private:
  testing::Daemon& daemon_;
  Puppet& victim_;
  SameCore same_core_;
};

Trace step_to(Place target, Scene& scene) {
  Trace trace{{{Place(), scene.victim.address()}}, std::nullopt, false};
  scene.watch.has_changed();
  for (Place place; is_before(place, target) && !trace.is_complete;) {
    const Step step = scene.victim.step();
    const bool changed = scene.watch.has_changed();
    place = place_after(place, step, changed);
    trace.points.push_back({place, scene.victim.address()});
    trace.is_complete = step == Step::finished;
    if (!changed) continue;
    // At once, so that all kills between this change and the next find the request answered.
    if (scene.serve()) trace.served_at = trace.points.size() - 1;
    scene.watch.has_changed();  // what the sink wrote is not the victim's progress
  }
  if (trace.is_complete) scene.require_socket_was_used();
  return trace;
}

/// `first` is the earliest point at which the breakpoint can still stop the victim.
bool run_to_point(Puppet& victim, const Trace& trace, std::size_t first, std::size_t point) {
  const std::uintptr_t address = trace.points.at(point).address;
  std::size_t visits = 0;
  for (const Trace::Point& passed : std::span(trace.points).subspan(first, point + 1 - first))
    visits += passed.address == address ? 1 : 0;
  return victim.run_to(address, visits);
}

bool run_to_breakpoint(Scene& scene, const Trace& trace, std::size_t point) {
  if (!trace.served_at || point < *trace.served_at) return run_to_point(scene.victim, trace, 0, point);
  return run_to_point(scene.victim, trace, 0, *trace.served_at) && scene.serve() &&
         run_to_point(scene.victim, trace, *trace.served_at + 1, point);
}

std::string audit_after(std::size_t instructions, Scene& scene) {
  try {
    return scene.audit();
  } catch (const std::exception& error) {
    throw std::runtime_error("after a kill at instruction " + std::to_string(instructions) + ": " +
                             error.what());
  }
}

}  // namespace

Trial kill_after_steps(testing::Daemon& daemon, const Scenario& scenario, Place target) {
  Scene scene(daemon, scenario);
  Trial trial;
  {
    const InsideAct inside(daemon, scene.victim, scenario);
    trial.trace = step_to(target, scene);
  }
  trial.outcome = audit_after(trial.trace.points.size() - 1, scene);
  return trial;
}

std::optional<std::string> kill_at_breakpoint(testing::Daemon& daemon, const Scenario& scenario,
                                              const Trace& trace, std::size_t point) {
  Scene scene(daemon, scenario);
  if (const InsideAct inside(daemon, scene.victim, scenario); !run_to_breakpoint(scene, trace, point))
    return std::nullopt;
  return audit_after(point, scene);
}

}  // namespace stepping
