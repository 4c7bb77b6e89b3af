#include "core/space.hpp"

namespace shmbroker::core {
namespace {

/// Each record has the extents in so many addresses, so that a change rewrites little.
constexpr std::uint64_t record_span = std::uint64_t{256} << 20U;

}  // namespace

Space::Space(Store& store, Extent range) : store_(store) {
  bool is_misfiled = false;  // release 1.0.0 has one record for all
  for (const auto& [id, record] : store.pages) {
    for (const Extent extent : record.committed) {
      if (!range.contains(extent.offset)) continue;
      committed_.add(extent);
      is_misfiled = is_misfiled || (extent.end() - 1) / record_span != id;
    }
  }
  if (!is_misfiled) return;
  save({0, 1});
  for (const Extent extent : committed_.extents()) save(extent);
}

void Space::release(Extent extent) {
  free_.add(extent);
  for (const Extent part : committed_.within(extent)) spare_.add(part);
}

void Space::occupy(Extent extent) {
  free_.remove(extent);
  spare_.remove(extent);
}

void Space::add_pages(Extent extent) {
  if (missing_pages(extent) == 0) return;
  committed_.add(extent);
  for (const Extent part : free_.within(extent)) spare_.add(part);
  save(extent);
}

void Space::remove_pages(Extent extent) {
  committed_.remove(extent);
  spare_.remove(extent);
  save(extent);
}

std::optional<std::uint64_t> Space::place(std::uint64_t size, Extent part) const {
  const auto offset = spare_.best_fit(size, part);
  return offset ? offset : free_.best_fit(size, part);
}

/// From its top, because leases come from the bottom of a gap.
Extent Space::least_spare(std::uint64_t most) const {
  const Extent smallest = spare_.smallest();
  const std::uint64_t size = std::min(smallest.size, most);
  return {smallest.end() - size, size};
}

void Space::save(Extent changed) {
  for (std::uint64_t id = changed.offset / record_span; id * record_span < changed.end(); ++id) {
    std::vector<Extent> extents = committed_.within({id * record_span, record_span});
    if (extents.empty()) {
      store_.pages.erase(static_cast<std::uint32_t>(id));
    } else {
      store_.pages.edit(static_cast<std::uint32_t>(id)).committed = std::move(extents);
    }
  }
}

}  // namespace shmbroker::core
