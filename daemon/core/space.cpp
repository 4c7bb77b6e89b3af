#include "core/space.hpp"

namespace shmbroker::core {
namespace {

/// Each record has the extents in so many addresses, so that a change rewrites little.
constexpr std::uint64_t record_span = std::uint64_t{16} << 20U;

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
  note_change({0, 1});
  for (const Extent extent : committed_.extents()) note_change(extent);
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
  note_change(extent);
}

void Space::remove_pages(Extent extent) {
  committed_.remove(extent);
  spare_.remove(extent);
  note_change(extent);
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

Extent Space::widen(Extent extent, std::uint64_t page_size) const {
  const auto is_bare = [&](Extent part) { return committed_.overlap(part) == 0; };
  const Extent before{extent.offset / page_size * page_size, extent.offset % page_size};
  const Extent after{extent.end(), proto::round_up(extent.end(), page_size) - extent.end()};
  const std::uint64_t begin = is_bare(before) ? before.offset : extent.offset;
  return {begin, (is_bare(after) ? after.end() : extent.end()) - begin};
}

void Space::note_change(Extent extent) {
  for (std::uint64_t id = extent.offset / record_span; id * record_span < extent.end(); ++id)
    unsaved_.insert(id);
}

void Space::save() {
  for (const std::uint64_t id : std::exchange(unsaved_, {})) {
    std::vector<Extent> extents = committed_.within({id * record_span, record_span});
    if (extents.empty()) {
      store_.pages.erase(static_cast<std::uint32_t>(id));
    } else {
      store_.pages.edit(static_cast<std::uint32_t>(id)).committed = std::move(extents);
    }
  }
}

}  // namespace shmbroker::core
