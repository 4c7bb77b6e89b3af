#include <shmbroker/wait_check.hpp>

#include <utility>

#include "os/cancellation.hpp"

namespace shmbroker {

WaitCheck exchange_wait_check(WaitCheck check) noexcept { return std::exchange(os::wait_check, check); }

}  // namespace shmbroker
