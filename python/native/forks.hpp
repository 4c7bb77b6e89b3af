// A forked child has none of the SDK's mappings, so its old views would point at nothing. It gets a private
// copy of their pages instead, at the same addresses.
#pragma once

#include "waits.hpp"

namespace shmbroker::python {

void watch_forks(nb::module_& module);

}  // namespace shmbroker::python
