// Makes memory what its facts ask for: bound, prefaulted, of huge pages, locked. A client does it, so that
// its own cgroup and limits apply and the daemon never waits. No step changes a byte, so several clients may
// do it at once, and the next goes on where a dead one stopped.
#pragma once

#include <shmbroker/options.hpp>

#include "os/mapping.hpp"
#include "proto/messages.hpp"

namespace shmbroker::detail {

class Preparation {
 public:
  Preparation(ProgressNotice on_progress, std::uint64_t total)
      : on_progress_(std::move(on_progress)), total_(total) {}

  /// Throws proto::Refusal with what to change.
  void apply(const proto::MemoryFacts& facts, const os::Mapping& mapping, const os::Fd& file);

 private:
  void prefault(const proto::MemoryFacts& facts, const os::Mapping& mapping, const os::Fd& file);

  ProgressNotice on_progress_;
  std::uint64_t total_;
  std::uint64_t done_ = 0;
};

}  // namespace shmbroker::detail
