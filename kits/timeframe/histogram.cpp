// Values below 256 have a bucket each. Above that, each doubling has 128 buckets.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include <shmbroker/timeframe.hpp>

namespace shmbroker::timeframe {
namespace {

constexpr std::size_t per_doubling = 128;

std::size_t bucket_of(std::uint64_t value) {
  const std::size_t shift = std::max<std::size_t>(static_cast<std::size_t>(std::bit_width(value)), 8) - 8;
  return shift * per_doubling + (value >> shift);
}

std::uint64_t middle_of(std::size_t bucket) {
  const std::size_t shift = std::max<std::size_t>(bucket / per_doubling, 1) - 1;
  return (std::uint64_t{bucket - shift * per_doubling} << shift) + (std::uint64_t{1} << shift) / 2;
}

}  // namespace

void Histogram::add(std::uint64_t value) {
  const std::size_t bucket = bucket_of(value);
  if (bucket >= buckets_.size()) buckets_.resize(bucket + 1);
  ++buckets_[bucket];
  // Welford's update, which keeps its precision over days.
  const double distance = static_cast<double>(value) - mean_;
  mean_ += distance / static_cast<double>(++count_);
  squares_ += distance * (static_cast<double>(value) - mean_);
}

std::uint64_t Histogram::count_below(std::uint64_t value) const {
  const auto below = std::span(buckets_).first(std::min(bucket_of(value), buckets_.size()));
  return std::accumulate(below.begin(), below.end(), std::uint64_t{0});
}

std::uint64_t Histogram::quantile(double share) const {
  const double wanted = std::max(std::ceil(std::min(share, 1.0) * static_cast<double>(count_)), 1.0);
  std::uint64_t seen = 0;
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    seen += buckets_[bucket];
    if (static_cast<double>(seen) >= wanted) return middle_of(bucket);
  }
  return 0;
}

double Histogram::rms() const { return count_ == 0 ? 0 : std::sqrt(squares_ / static_cast<double>(count_)); }

}  // namespace shmbroker::timeframe
