#include "client/member/memories.hpp"

#include "client/base/forks.hpp"

namespace shmbroker::detail {

using proto::relaxed;

namespace {

struct Areas {
  std::mutex mutex;
  std::map<const std::byte*, std::shared_ptr<const os::Area>> by_end;
};

}  // namespace

std::weak_ptr<const os::Area> find_area(const std::byte* byte) {
  auto& areas = of_this_process<Areas>();
  const std::lock_guard lock(areas.mutex);
  const auto next = areas.by_end.upper_bound(byte);
  if (next == areas.by_end.end() || std::less()(byte, next->second->bytes.data())) return {};
  return next->second;
}

Memories::~Memories() {
  while (!mapped_.empty()) remove(mapped_.rbegin()->first);
}

const os::Mapping& Memories::mapping(proto::MemoryId id) {
  const std::lock_guard lock(mutex_);
  return *mapped_.at(id).mapping;
}

void Memories::add(const proto::MemoryFacts& facts, os::Mapping mapping) {
  const std::lock_guard lock(mutex_);
  Place& place = places_.at(facts.id);
  // Serials grow, so a slower thread cannot put an ended region in the place of its successor.
  if (mapped_.contains(facts.id) && static_cast<std::int32_t>(facts.serial - place.serial.load(relaxed)) <= 0)
    return;
  remove(facts.id);
  const std::span<std::byte> bytes = mapping.bytes();
  const bool is_segment = facts.id < proto::max_segments || facts.is_added;
  MemoryRange range{
      bytes,      access_ == os::Access::read_write, !is_segment, facts.name, facts.serial, facts.tag,
      facts.flags};
  if (on_map_) on_map_(range);
  const auto unmap = [birth = Birth()](const os::Mapping* last) {
    if (!birth.is_inherited()) delete last;  // a child may have something else at that address
  };
  mapped_[facts.id] = {
      {new os::Mapping(std::move(mapping)), unmap}, std::move(range), facts.annex_of ? 0 : facts.size};
  place.base.store(bytes.data(), relaxed);
  place.size.store(bytes.size(), relaxed);
  place.serial.store(facts.serial, proto::release);

  auto& areas = of_this_process<Areas>();
  const std::lock_guard listing(areas.mutex);
  const bool keeps_pages = is_segment ? facts.prefault : !facts.annex_of;
  areas.by_end[std::to_address(bytes.end())] = std::make_shared<os::Area>(os::Area{bytes, keeps_pages});
}

std::vector<MemoryRange> Memories::list(proto::Control control) {
  const std::lock_guard lock(mutex_);
  std::vector<MemoryRange> all;
  for (const auto& [id, mapped] : mapped_) {
    if (mapped.listed_size == 0 || (id >= proto::max_segments && !has(id, control.memory(id).serial.load())))
      continue;
    MemoryRange& range = all.emplace_back(mapped.range);
    range.mapping = mapped.mapping;
    range.bytes = range.bytes.first(std::min<std::uint64_t>(range.bytes.size(), mapped.listed_size));
  }
  return all;
}

void Memories::sweep_now(proto::Control control) noexcept {
  const std::unique_lock lock(mutex_, std::try_to_lock);  // a notice in another thread may take long
  if (!lock) return;
  swept_.store(control.header().regions_ended.load(), relaxed);
  for (auto next = mapped_.lower_bound(proto::max_segments); next != mapped_.end();) {
    const proto::MemoryId id = (next++)->first;
    if (!has(id, control.memory(id).serial.load())) remove(id);
  }
}

void Memories::remove(proto::MemoryId id) noexcept {
  const auto mapped = mapped_.extract(id);
  if (!mapped) return;
  places_[id].serial.store(0, relaxed);
  places_[id].base.store(nullptr, relaxed);
  const os::Uncancellable whole;
  if (on_unmap_) on_unmap_(mapped.mapped().range);

  auto& areas = of_this_process<Areas>();
  const std::lock_guard listing(areas.mutex);
  areas.by_end.erase(std::to_address(mapped.mapped().range.bytes.end()));
}

}  // namespace shmbroker::detail
