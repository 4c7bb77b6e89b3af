#pragma once

#include <algorithm>
#include <ctime>

#include "harness/suite.hpp"

namespace bench {

/// Reorders `values`, of which there is at least one.
template <class Values>
double quantile(Values& values, double share) {
  const auto place =
      values.begin() + std::min(std::ssize(values) - 1,
                                static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size())));
  std::ranges::nth_element(values, place);
  return static_cast<double>(*place);
}

inline double seconds_since(Clock::time_point start) { return Seconds(Clock::now() - start).count(); }

/// What all threads of this process have used since it was made, as a share of one core.
class CpuMeter {
 public:
  [[nodiscard]] double percent() const { return 100 * (used() - used_) / seconds_since(start_); }

 private:
  static double used() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

  double used_ = used();
  Clock::time_point start_ = Clock::now();
};

}  // namespace bench
