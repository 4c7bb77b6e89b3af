#pragma once

#include "client/links/link_end.hpp"
#include "client/links/lookahead.hpp"

namespace shmbroker::detail {

/// One link, as its receiver has it.
struct InLink {
  HeldEnd end;
  proto::JournalReader reader;
  std::uint32_t sender;  // its serial
  std::uint64_t era = 0;
  bool announced = false;     // frames tell of its entries, so its journal need not be polled
  bool closing = false;       // nothing more will be written
  bool has_siblings = false;  // another link of this receiver has the same sender
  Lookahead lookahead{};

  [[nodiscard]] bool is_redelivery() const { return sender == 0; }
};

}  // namespace shmbroker::detail
