// A channel's gauge: a histogram of the time from send to receive, in which old samples fade.
//
// Bucket 0 is for up to 128 ns, and four buckets follow for each doubling. A sample weighs as many messages
// as it stands for. The first receiver to add one in a new period halves all weights. Others may add
// meanwhile, and it may die half way, either of which only blurs the picture.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>

#include "proto/layout.hpp"

namespace shmbroker::proto {

constexpr std::uint32_t gauge_period_seconds = 5;

constexpr std::size_t bucket_of(std::uint64_t nanoseconds) {
  if (nanoseconds < 128) return 0;
  const auto octave = static_cast<std::size_t>(63 - std::countl_zero(nanoseconds));
  return std::min(4 * (octave - 7) + (nanoseconds >> (octave - 2) & 3U) + 1,
                  std::tuple_size_v<decltype(Gauge::buckets)> - 1);
}

constexpr std::uint64_t floor_of_bucket(std::size_t bucket) {
  return bucket == 0 ? 0 : (4 + (bucket - 1) % 4) << (5 + (bucket - 1) / 4);
}
static_assert(bucket_of(floor_of_bucket(50)) == 50 && bucket_of(floor_of_bucket(50) - 1) == 49);

inline void add_sample(Gauge& gauge, std::uint32_t clock, Timing sent, std::uint64_t now) {
  if (now < sent.nanoseconds) return;  // its sender is in another time namespace
  const std::uint64_t period = clock / gauge_period_seconds;
  if (std::uint64_t last = gauge.period.load(relaxed);
      last < period && gauge.period.compare_exchange_strong(last, period)) {
    for (Word64& weight : gauge.buckets)
      weight.store(weight.load(relaxed) >> std::min<std::uint64_t>(period - last, 63), relaxed);
  }
  // The scale lets a lone sample last for some halvings.
  gauge.buckets.at(bucket_of(now - sent.nanoseconds))
      .fetch_add(std::uint64_t{256} << sent.stride_log, relaxed);
}

/// In nanoseconds. Empty with no sample.
inline std::optional<double> quantile_of(const Gauge& gauge, double share) {
  std::array<double, std::tuple_size_v<decltype(Gauge::buckets)>> weights{};
  double total = 0;
  for (std::size_t bucket = 0; bucket < weights.size(); ++bucket)
    total += weights.at(bucket) = static_cast<double>(gauge.buckets.at(bucket).load(relaxed));
  double left = share * total;
  for (std::size_t bucket = 0; bucket < weights.size(); left -= weights.at(bucket++)) {
    if (weights.at(bucket) == 0 || left > weights.at(bucket)) continue;
    const auto floor = static_cast<double>(floor_of_bucket(bucket));
    return floor + (static_cast<double>(floor_of_bucket(bucket + 1)) - floor) * left / weights.at(bucket);
  }
  return std::nullopt;
}

}  // namespace shmbroker::proto
