// The two ways to run a plan that is initialised. Each fills in the report, but for its time and summary.
#pragma once

#include "workers/plan.hpp"

namespace shmbroker::workers::detail {

void run_serially(const Plan& plan, Report& report);
void run_in_pool(const Plan& plan, Report& report);

}  // namespace shmbroker::workers::detail
