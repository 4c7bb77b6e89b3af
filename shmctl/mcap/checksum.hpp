#pragma once

#include <cstdint>
#include <string_view>

#ifdef SHMCTL_LIBDEFLATE
#include <libdeflate.h>
#else
#include <zlib.h>
#endif

namespace shmctl::mcap {

/// Goes on with a CRC-32, which starts at 0. That of libdeflate is several times faster.
inline std::uint32_t with_checksum_of(std::uint32_t sum, std::string_view bytes) {
  if (bytes.empty()) return sum;  // both start anew at a null pointer
#ifdef SHMCTL_LIBDEFLATE
  return ::libdeflate_crc32(sum, bytes.data(), bytes.size());
#else
  return static_cast<std::uint32_t>(
      ::crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
#endif
}

}  // namespace shmctl::mcap
