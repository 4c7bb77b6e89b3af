#include <shmbroker/node.hpp>

#include "workers/meters.hpp"
#include "workers/runs.hpp"

namespace shmbroker::workers::detail {

// Each field of Report is in the first release. A later one must be left alone past the caller's size.
void run(const Job& job, std::size_t job_size, const Options& options, std::size_t options_size,
         Report& report, std::size_t /*report_size*/) {
  const Plan plan(job, job_size, options, options_size);
  if (plan.workers != 0) static_cast<void>(Node::connect());  // now, since initialising may take minutes
  if (plan.job.initialise) plan.job.initialise();
  const Clock::time_point start = Clock::now();
  report.workers.resize(std::max<std::size_t>(plan.workers, 1));
  (plan.workers == 0 ? run_serially : run_in_pool)(plan, report);
  report.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  for (const WorkerReport& worker : report.workers) report.events += worker.events;
  std::ranges::sort(report.set_aside, {},
                    [](const SetAside& event) { return std::pair(event.input, event.index); });
  if (report.exit_status == 0)
    report.exit_status = !report.failure.empty() ? 1 : (report.set_aside.empty() ? 0 : 3);
  report.summary = summarise(plan, report);
}

}  // namespace shmbroker::workers::detail
