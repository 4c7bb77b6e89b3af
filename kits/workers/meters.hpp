// What the user is shown: memory, the progress bar and the summary.
#pragma once

#include <sys/types.h>

#include "workers/plan.hpp"

namespace shmbroker::workers::detail {

struct MemoryUse {
  std::uint64_t pss = 0;
  std::uint64_t pss_shmem = 0;
  std::uint64_t shared = 0;
  std::uint64_t unshared = 0;
};

/// Empty if the process is gone, or on its way.
std::optional<MemoryUse> memory_use_of(pid_t pid);
void note_peaks(WorkerReport& report, const MemoryUse& use);

/// Spaces samples out, because the kernel walks every page of every process for one.
class SamplePace {
 public:
  /// Calls `sample` if it is time. `is_urgent` allows it half a core, where it else has half a percent.
  void take(bool is_urgent, const std::function<void()>& sample);
  [[nodiscard]] Clock::time_point next(bool is_urgent) const;

 private:
  Clock::time_point last_{};
  Clock::duration cost_{};
};

class ProgressBar {
 public:
  explicit ProgressBar(const Plan& plan);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  [[nodiscard]] Clock::time_point next() const { return next_; }
  /// Until the total is known, the share is judged by the sizes of the input files.
  void draw(std::uint64_t events, std::uint64_t bytes, std::optional<std::uint64_t> total, std::uint64_t pss);

 private:
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_;
  std::uint64_t input_bytes_ = 0;  // 0 if unknown
  bool is_drawn_ = false;
};

std::string summarise(const Plan& plan, const Report& report);

}  // namespace shmbroker::workers::detail
