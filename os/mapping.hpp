#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "os/fd.hpp"

namespace shmbroker::os {

/// The kernel's, which is 4, 16 or 64 KiB.
std::uint64_t page_size() noexcept;

/// A mapping that messages lie in, as a transport needs to know it.
struct Area {
  std::span<const std::byte> bytes;
  bool keeps_pages;  // all are charged, and none goes back to the kernel while it is mapped
};

enum class Access : std::uint8_t { read_only, read_write };

/// What to do if the address space has no room for the whole file.
enum class Fit : std::uint8_t { whole, front };

/// A shared mapping of a file. Forked children do not inherit it, core dumps leave it out, and
/// mlockall(MCL_FUTURE) locks only the pages that get used. It starts on a multiple of 2 MiB, so that huge
/// pages fit and an aligned offset is an aligned address.
class Mapping {
 public:
  Mapping() = default;
  /// With Fit::front, a file that is too large gets up to half of the largest free range.
  Mapping(const Fd& file, Access access, Fit fit = Fit::whole);
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    Mapping old(std::move(other));
    std::swap(bytes_, old.bytes_);
    return *this;
  }
  ~Mapping();

  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return bytes_; }

  /// Backs a range with pages now, so that a shortage is an error here and not a signal at a later write.
  void commit(const Fd& file, std::uint64_t offset, std::uint64_t size) const;

 private:
  std::span<std::byte> bytes_;
};

}  // namespace shmbroker::os
