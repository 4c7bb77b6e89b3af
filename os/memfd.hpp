// Anonymous shared memory. A memfd has no name in any file system, so it ends with its last reference.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "os/fd.hpp"

namespace shmbroker::os {

/// A sparse memfd whose size is sealed, so that no holder can make another's access fault.
Fd create_memfd(const std::string& label, std::uint64_t size);

/// The same, of 2 MiB pages that are reserved for it in the hugetlb pool. Throws if the pool lacks them.
Fd create_huge_memfd(const std::string& label, std::uint64_t size);

/// A sealed memfd that holds `content`.
Fd create_memfd_of(const std::string& label, std::string_view content);
std::string read_whole(const Fd& file);

std::uint64_t file_size(const Fd& file);

/// Gives the pages of a range back to the kernel. They read as zero afterwards.
void punch_hole(const Fd& file, std::uint64_t offset, std::uint64_t size);

/// Locks one byte for as long as this open description lasts, whether by a descriptor or by a mapping.
void lock_byte(const Fd& file, std::uint64_t offset);
/// Whether another open description has locked that byte.
bool is_byte_locked(const Fd& file, std::uint64_t offset);

}  // namespace shmbroker::os
