// Records by id. A table notes what has changed for the next commit, and finds records by their keys.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "core/records.hpp"

namespace shmbroker::core {

template <class Record>
class Table {
 public:
  [[nodiscard]] auto begin() const { return records_.begin(); }
  [[nodiscard]] auto end() const { return records_.end(); }
  [[nodiscard]] auto from(std::uint32_t id) const { return records_.lower_bound(id); }
  [[nodiscard]] std::size_t size() const { return records_.size(); }
  [[nodiscard]] bool empty() const { return records_.empty(); }
  [[nodiscard]] const Record& at(std::uint32_t id) const { return records_.at(id); }
  [[nodiscard]] const Record* find(std::uint32_t id) const {
    const auto found = records_.find(id);
    return found == records_.end() ? nullptr : &found->second;
  }

  /// The lowest id that has no record, from `id` on.
  [[nodiscard]] std::uint32_t vacancy(std::uint32_t id = 0) const {
    return static_cast<std::uint32_t>(ids_.first_outside(id));
  }

  /// The ids of the records with that key, in order.
  [[nodiscard]] std::vector<std::uint32_t> with(By by, std::uint32_t value) const {
    const std::set<std::uint32_t>& ids = look_up({by, value});
    return {ids.begin(), ids.end()};
  }
  [[nodiscard]] std::size_t count(By by, std::uint32_t value) const { return look_up({by, value}).size(); }
  /// Whether one of those is not in `others`.
  [[nodiscard]] bool has_any_but(const std::set<std::uint32_t>& others, By by, std::uint32_t value) const {
    return std::ranges::any_of(look_up({by, value}), [&](std::uint32_t id) { return !others.contains(id); });
  }

  /// Creates the record if there is none. A key of it may be changed until the next look-up.
  Record& edit(std::uint32_t id) {
    changed_.insert(id);
    return load(id);
  }
  void erase(std::uint32_t id) {
    changed_.insert(id);
    records_.erase(id);
    ids_.remove({id, 1});
    unindexed_.erase(id);
    unindex(id);
  }

 private:
  friend class Store;

  Record& load(std::uint32_t id) {
    if constexpr (has_keys) unindexed_.insert(id);
    const auto [place, is_new] = records_.try_emplace(id);
    if (is_new) ids_.add({id, 1});
    return place->second;
  }

  const std::set<std::uint32_t>& look_up(Key key) const {
    for (const std::uint32_t id : std::exchange(unindexed_, {})) {
      unindex(id);
      for (const Key& each : keys_[id] = records_.at(id).keys()) index_[each].insert(id);
    }
    static const std::set<std::uint32_t> none;
    const auto found = index_.find(key);
    return found == index_.end() ? none : found->second;
  }

  void unindex(std::uint32_t id) const {
    const auto old = keys_.extract(id);
    if (!old) return;
    for (const Key& key : old.mapped()) {
      const auto place = index_.find(key);
      place->second.erase(id);
      if (place->second.empty()) index_.erase(place);
    }
  }

  static constexpr bool has_keys = requires(const Record& record) { record.keys(); };

  std::map<std::uint32_t, Record> records_;
  ExtentSet ids_;
  std::set<std::uint32_t> changed_;
  mutable std::set<std::uint32_t> unindexed_;
  mutable std::map<std::uint32_t, std::vector<Key>> keys_;
  mutable std::map<Key, std::set<std::uint32_t>> index_;
};

}  // namespace shmbroker::core
