// How large a lease is, and how it is cut into slots.
#pragma once

#include "core/arena.hpp"

namespace shmbroker::core {

class LeaseSizes {
 public:
  LeaseSizes(const Context& context, const Arena& arena) : context_(context), arena_(arena) {}

  /// The least that serves a Want of that size: whole pages, cut into as many slots as they take.
  [[nodiscard]] Shape smallest(EndpointId endpoint, std::uint64_t size) const;
  /// The shapes to try, from one that doubles what the endpoint has down to the smallest. None but the
  /// smallest costs more than `room`.
  std::vector<Shape> choices(EndpointId endpoint, std::uint64_t size, std::uint64_t room);

  void forget(EndpointId endpoint) {
    only_class_.erase(only_class_.lower_bound({endpoint, 0}), only_class_.lower_bound({endpoint + 1, 0}));
  }

 private:
  [[nodiscard]] bool uses_blocks(EndpointId endpoint, std::uint64_t size) const;
  bool note_size(EndpointId endpoint, std::uint64_t size);
  [[nodiscard]] std::uint64_t share_of_space(EndpointId endpoint, std::uint64_t size) const;

  const Context& context_;
  const Arena& arena_;
  /// The one size class that an endpoint has asked for in a tier. Empty once it has asked for two.
  std::map<std::pair<EndpointId, std::uint32_t>, std::optional<std::size_t>> only_class_;
};

}  // namespace shmbroker::core
