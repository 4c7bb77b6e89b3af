#include "client/base/forks.hpp"

#include <pthread.h>

#include "client/base/errors.hpp"

namespace shmbroker::detail {
namespace {

[[gnu::constructor]] void watch_forks() {
  os::withhold_from_children();
  ::pthread_atfork(nullptr, nullptr, [] { ++fork_count; });
}

}  // namespace

std::uint32_t fork_count = 0;

void throw_forked() {
  fail(Errc::forked, "this object belongs to the parent process; open a new Session after fork()");
}

}  // namespace shmbroker::detail
