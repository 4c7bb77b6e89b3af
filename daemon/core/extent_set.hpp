#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace shmbroker::core {

struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  [[nodiscard]] std::uint64_t end() const { return offset + size; }
  [[nodiscard]] bool contains(std::uint64_t at) const { return at >= offset && at < end(); }
  bool operator==(const Extent&) const = default;

  static void fields(auto& m, auto&& f) {
    f("offset", m.offset);
    f("size", m.size);
  }
};

/// A set of addresses, kept as maximal extents. As the set of free addresses it is the extent allocator:
/// best_fit and remove allocate, and add frees. Its bookkeeping is on the daemon's heap, out of clients'
/// reach.
class ExtentSet {
 public:
  ExtentSet() = default;
  explicit ExtentSet(Extent whole) { add(whole); }

  void add(Extent extent);
  void remove(Extent extent);

  /// The start of the smallest extent that holds `size`; among equals, the lowest.
  [[nodiscard]] std::optional<std::uint64_t> best_fit(std::uint64_t size) const;
  /// The same among the extents that start in `space`.
  [[nodiscard]] std::optional<std::uint64_t> best_fit(std::uint64_t size, Extent space) const;
  /// The parts of `extent` that are in the set, in order.
  [[nodiscard]] std::vector<Extent> within(Extent extent) const;
  /// The lowest address from `offset` on that is not in the set.
  [[nodiscard]] std::uint64_t first_outside(std::uint64_t offset) const;
  [[nodiscard]] std::uint64_t overlap(Extent extent) const;
  [[nodiscard]] std::vector<Extent> extents() const { return within({0, ~std::uint64_t{0}}); }

  [[nodiscard]] std::uint64_t total() const { return total_; }
  [[nodiscard]] Extent smallest() const {
    return by_size_.empty() ? Extent{} : Extent{by_size_.begin()->second, by_size_.begin()->first};
  }
  [[nodiscard]] std::uint64_t largest() const { return by_size_.empty() ? 0 : by_size_.rbegin()->first; }

 private:
  using ByOffset = std::map<std::uint64_t, std::uint64_t>;

  /// The first extent that ends at or after `offset`.
  [[nodiscard]] ByOffset::const_iterator first_reaching(std::uint64_t offset) const;
  void insert(Extent extent);
  ByOffset::const_iterator erase(ByOffset::const_iterator place);

  ByOffset by_offset_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> by_size_;
  std::uint64_t total_ = 0;
};

}  // namespace shmbroker::core
