// A range of addresses that leases are cut from: which are free, and which have pages. What is both is spare.
#pragma once

#include "core/store.hpp"

namespace shmbroker::core {

class Space {
 public:
  /// Reads from the store what has pages within `range`. Nothing is free yet.
  Space(Store& store, Extent range);

  void release(Extent extent);
  void occupy(Extent extent);
  void add_pages(Extent extent);
  void remove_pages(Extent extent);
  /// Puts what those two have changed into the store, for the caller to commit.
  void save();

  /// A free place that starts in `part`, and has pages if any has.
  [[nodiscard]] std::optional<std::uint64_t> place(std::uint64_t size, Extent part) const;
  [[nodiscard]] std::uint64_t missing_pages(Extent extent) const {
    return extent.size - committed_.overlap(extent);
  }
  /// Up to `most` bytes of the spare extent that is of least use. Empty if there is none.
  [[nodiscard]] Extent least_spare(std::uint64_t most) const;
  /// For an extent that loses its pages: adds what shares a page of that size with it, and has none.
  [[nodiscard]] Extent widen(Extent extent, std::uint64_t page_size) const;

  [[nodiscard]] const ExtentSet& free() const { return free_; }
  [[nodiscard]] const ExtentSet& committed() const { return committed_; }
  [[nodiscard]] const ExtentSet& spare() const { return spare_; }

 private:
  void note_change(Extent extent);

  Store& store_;
  ExtentSet free_;
  ExtentSet committed_;
  ExtentSet spare_;
  std::set<std::uint64_t> unsaved_;  // ids of records
};

}  // namespace shmbroker::core
