#include "block_audit.hpp"

#include <utility>

namespace torture {

void BlockAudit::apply(const Record& record) {
  if (record.worker == 0 || replay_.life(record.worker).role != Role::producer) return;
  RegionBook& region = region_of(record.worker);
  switch (record.event) {
    case Event::making_block:
      region.out[record.name] = {record.value};
      break;
    case Event::made_block:
      region.out.at(record.name).is_in_doubt = false;
      break;
    case Event::polling:
    case Event::polled:
      region.is_polled = record.event == Event::polling;
      break;
    case Event::block_reported:
      if (find(record, "reported") == nullptr) break;
      region.out.erase(record.name);
      ++replay_.totals.blocks;
      break;
    case Event::block_outstanding:
      if (Block* block = find(record, "listed")) *block = {block->offset, false, record.worker};
      break;
    case Event::region_taken_up:
      drop_unlisted(region, record.worker);
      break;
    case Event::killed:
      if (!std::exchange(region.is_polled, false)) break;
      for (auto& [name, block] : region.out) block.is_in_doubt = true;
      break;
    default:
      break;
  }
}

void BlockAudit::finish() {
  for (const auto& [name, block] : named_.out) replay_.fault("block ", name, " was never reported");
}

BlockAudit::RegionBook& BlockAudit::region_of(WorkerId creator) {
  return replay_.life(creator).is_first ? named_ : unnamed_[creator];
}

BlockAudit::Block* BlockAudit::find(const Record& record, const char* verb) {
  RegionBook& region = region_of(record.worker);
  const auto found = region.out.find(record.name);
  if (found != region.out.end() && found->second.offset == record.value) return &found->second;
  replay_.fault("block ", record.name, " was ", verb, " to ", replay_.who(record.worker),
                " when it was not out: it had been reported, or was never made at offset ", record.value);
  return nullptr;
}

void BlockAudit::drop_unlisted(RegionBook& region, WorkerId creator) {
  std::erase_if(region.out, [&](const auto& entry) {
    const auto& [name, block] = entry;
    if (block.listed_by == creator) return false;
    if (block.is_in_doubt) {
      ++replay_.totals.blocks_in_doubt;
    } else {
      replay_.fault("block ", name, " was never reported, and is not outstanding for ", replay_.who(creator));
    }
    return true;
  });
}

}  // namespace torture
