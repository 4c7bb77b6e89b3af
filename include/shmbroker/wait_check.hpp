// For a host that has work of its own to do while a thread waits, as an interpreter has with signals.
#pragma once

#include <shmbroker/export.hpp>

namespace shmbroker {

using WaitCheck = void (*)();

/// Sets a function for the calling thread, or null for none, and gives the one before. A wait of that thread
/// calls it before each sleep, and at least every 50 ms. If it throws, the call ends with that exception, and
/// a message that was not sent stays the caller's. It must not use the object that waits. Calls that are
/// noexcept do not call it, and nor does a thread that has disabled cancellation.
SHMBROKER_API WaitCheck exchange_wait_check(WaitCheck check) noexcept;

}  // namespace shmbroker
