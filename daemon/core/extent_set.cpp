#include "core/extent_set.hpp"

#include <algorithm>

namespace shmbroker::core {

void ExtentSet::add(Extent extent) {
  if (extent.size == 0) return;
  std::uint64_t begin = extent.offset;
  std::uint64_t end = extent.end();
  for (auto next = first_reaching(begin); next != by_offset_.end() && next->first <= end;
       next = erase(next)) {
    begin = std::min(begin, next->first);
    end = std::max(end, next->first + next->second);
  }
  insert({begin, end - begin});
}

void ExtentSet::remove(Extent extent) {
  if (extent.size == 0) return;
  for (auto next = first_reaching(extent.offset + 1);
       next != by_offset_.end() && next->first < extent.end();) {
    const Extent hit{next->first, next->second};
    next = erase(next);
    if (hit.offset < extent.offset) insert({hit.offset, extent.offset - hit.offset});
    if (hit.end() > extent.end()) insert({extent.end(), hit.end() - extent.end()});
  }
}

std::optional<std::uint64_t> ExtentSet::best_fit(std::uint64_t size) const {
  const auto found = by_size_.lower_bound({size, 0});
  if (found == by_size_.end()) return std::nullopt;
  return found->second;
}

std::optional<std::uint64_t> ExtentSet::best_fit(std::uint64_t size, Extent space) const {
  for (auto next = by_size_.lower_bound({size, 0}); next != by_size_.end(); ++next) {
    if (space.contains(next->second)) return next->second;
  }
  return std::nullopt;
}

std::vector<Extent> ExtentSet::within(Extent extent) const {
  std::vector<Extent> parts;
  for (auto next = first_reaching(extent.offset); next != by_offset_.end() && next->first < extent.end();
       ++next) {
    const std::uint64_t begin = std::max(next->first, extent.offset);
    const std::uint64_t end = std::min(next->first + next->second, extent.end());
    if (begin < end) parts.push_back({begin, end - begin});
  }
  return parts;
}

std::uint64_t ExtentSet::first_outside(std::uint64_t offset) const {
  const auto found = first_reaching(offset);
  return found != by_offset_.end() && found->first <= offset ? found->first + found->second : offset;
}

std::uint64_t ExtentSet::overlap(Extent extent) const {
  std::uint64_t sum = 0;
  for (const Extent part : within(extent)) sum += part.size;
  return sum;
}

ExtentSet::ByOffset::const_iterator ExtentSet::first_reaching(std::uint64_t offset) const {
  const auto after = by_offset_.lower_bound(offset);
  if (after == by_offset_.begin()) return after;
  const auto before = std::prev(after);
  return before->first + before->second >= offset ? before : after;
}

void ExtentSet::insert(Extent extent) {
  by_offset_.emplace(extent.offset, extent.size);
  by_size_.emplace(extent.size, extent.offset);
  total_ += extent.size;
}

ExtentSet::ByOffset::const_iterator ExtentSet::erase(ByOffset::const_iterator place) {
  by_size_.erase({place->second, place->first});
  total_ -= place->second;
  return by_offset_.erase(place);
}

}  // namespace shmbroker::core
