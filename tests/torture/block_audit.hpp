// The audit of regions. Each block is reported once, to its creator or to one that takes the region up later.
//
// A creator that is killed inside poll() may take reports with it. Its successor learns of that from
// Region::outstanding(), which must otherwise list exactly the blocks that the ledger has as out.
#pragma once

#include <map>

#include "replay.hpp"

namespace torture {

class BlockAudit {
 public:
  explicit BlockAudit(Replay& replay) : replay_(replay) {}

  void apply(const Record& record);
  void finish();

 private:
  struct Block {
    std::uint32_t offset = 0;
    bool is_in_doubt = true;
    WorkerId listed_by = 0;  // the last creator that found it outstanding
  };
  struct RegionBook {
    std::map<Name, Block> out;
    bool is_polled = false;  // right now
  };

  RegionBook& region_of(WorkerId creator);
  /// Null, and a fault, if that block is not out.
  Block* find(const Record& record, const char* verb);
  void drop_unlisted(RegionBook& region, WorkerId creator);

  Replay& replay_;
  RegionBook named_;
  std::map<WorkerId, RegionBook> unnamed_;
};

}  // namespace torture
