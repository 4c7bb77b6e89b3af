#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "os/fd.hpp"

namespace boost::interprocess {
class mapped_region;
}

namespace shmbroker::os {

enum class Access : std::uint8_t { read_only, read_write };

/// A shared mapping of a whole file. Forked children do not inherit it, and core dumps leave it out.
/// It starts on a multiple of 2 MiB, so that huge pages fit and an aligned offset is an aligned address.
class Mapping {
 public:
  Mapping();
  Mapping(const Fd& file, Access access);
  Mapping(Mapping&& other) noexcept;
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  [[nodiscard]] std::span<std::byte> bytes() const noexcept;

  /// Backs a range with pages now, so that a shortage is an error here and not a signal at a later write.
  void commit(const Fd& file, std::uint64_t offset, std::uint64_t size) const;

 private:
  std::unique_ptr<boost::interprocess::mapped_region> region_;
};

}  // namespace shmbroker::os
