#include "client/base/forks.hpp"

#include <pthread.h>

#include <vector>

#include "client/base/errors.hpp"

namespace shmbroker::detail {
namespace {

struct Forks {
  std::mutex gate;
  std::mutex list;
  std::vector<os::Fd*> fds;
};

Forks& forks();

void before_fork() {
  forks().gate.lock();
  forks().list.lock();
}

void after_fork() {
  forks().list.unlock();
  forks().gate.unlock();
}

void in_child() {
  ++fork_count;
  for (os::Fd* fd : forks().fds) fd->reset();
  forks().fds.clear();
  after_fork();
}

Forks& forks() {
  // Never destroyed, because a user's static objects may outlive ours.
  static Forks* const instance = [] {
    ::pthread_atfork(before_fork, after_fork, in_child);
    return new Forks;
  }();
  return *instance;
}

}  // namespace

std::uint32_t fork_count = 0;

void throw_forked() {
  fail(Errc::forked, "this object belongs to the parent process; open a new Session after fork()");
}

std::unique_lock<std::mutex> hold_off_forks() { return std::unique_lock(forks().gate); }

UnforkedFd::UnforkedFd() {
  const std::lock_guard lock(forks().list);
  forks().fds.push_back(this);
}

UnforkedFd::~UnforkedFd() {
  const std::lock_guard lock(forks().list);
  std::erase(forks().fds, this);
}

}  // namespace shmbroker::detail
