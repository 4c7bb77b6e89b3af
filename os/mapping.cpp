#include "os/mapping.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "os/memfd.hpp"

namespace shmbroker::os {
namespace {

constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, which older C libraries do not name
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr std::uint64_t alignment = std::uint64_t{2} << 20U;

[[noreturn]] void throw_unmappable(std::uint64_t size) {
  throw_errno("map " + std::to_string(size) + " bytes (raise ulimit -v, or give the session a smaller size)");
}

/// Whether the program has called mlockall(MCL_FUTURE). Locked pages cannot be discarded.
bool locks_new_mappings() {
  void* const page = ::mmap(nullptr, page_size(), PROT_NONE, anonymous, -1, 0);
  if (page == MAP_FAILED) return false;
  const bool is_locked = ::madvise(page, page_size(), MADV_DONTNEED) != 0;
  ::munmap(page, page_size());
  return is_locked;
}

bool is_of_pool(int fd) {
  struct statfs system {};
  return ::fstatfs(fd, &system) == 0 && system.f_type == HUGETLBFS_MAGIC;
}

/// As mmap, at `place` unless that is null. After mlockall, mmap would commit every page and count it as
/// locked. So there it maps one page, unlocks it, and lets it grow.
void* map_uncommitted(void* place, std::uint64_t size, int protection, int flags, int fd) {
  const int fixed = place == nullptr ? 0 : MAP_FIXED;
  if (!locks_new_mappings()) return ::mmap(place, size, protection, flags | fixed, fd, 0);
  void* start = MAP_FAILED;
  if (is_of_pool(fd)) {  // which cannot grow
    start = ::mmap(place, size, PROT_NONE, flags | fixed, fd, 0);
  } else if (void* page = ::mmap(nullptr, page_size(), PROT_NONE, flags, fd, 0); page != MAP_FAILED) {
    ::munlock(page, page_size());
    start = ::mremap(page, page_size(), size, MREMAP_MAYMOVE | (fixed == 0 ? 0 : MREMAP_FIXED), place);
    if (start == MAP_FAILED) ::munmap(page, page_size());
  }
  if (start == MAP_FAILED || protection == PROT_NONE) return start;
  // The kernel counts all of it against a limit, which the program needs for its own memory. Beyond the limit
  // the call succeeds only in a process to which that does not apply.
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  constexpr int on_fault = 1;  // MLOCK_ONFAULT
  if (limit.rlim_cur == RLIM_INFINITY || size > limit.rlim_cur) ::syscall(SYS_mlock2, start, size, on_fault);
  return ::mprotect(start, size, protection) == 0 ? start : MAP_FAILED;
}

/// Address space that a fixed mapping may replace, or null.
std::byte* reserve_aligned(std::uint64_t size) {
  void* const whole = map_uncommitted(nullptr, size + alignment, PROT_NONE, anonymous, -1);
  if (whole == MAP_FAILED) return nullptr;
  const std::size_t skip = -reinterpret_cast<std::uintptr_t>(whole) % alignment;
  std::byte* const start = static_cast<std::byte*>(whole) + skip;
  if (skip != 0) ::munmap(whole, skip);
  ::munmap(start + (size + page_size() - 1) / page_size() * page_size(), alignment - skip);
  return start;
}

/// The largest range below `size` that can be had, within an eighth.
std::uint64_t largest_room(std::uint64_t size) {
  while (size >= 2 * alignment) {
    size = size / 8 * 7 / alignment * alignment;
    if (std::byte* const start = reserve_aligned(size)) {
      ::munmap(start, size);
      break;
    }
  }
  return size;
}

}  // namespace

std::uint64_t page_size() noexcept { return static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE)); }

Mapping::Mapping(const Fd& file, Access access, Fit fit) : Mapping() {
  std::uint64_t size = file_size(file);
  std::byte* start = reserve_aligned(size);
  if (start == nullptr && fit == Fit::front) start = reserve_aligned(size = largest_room(size) / 2);
  if (start == nullptr) throw_unmappable(size);
  bytes_ = {start, size};
  const int protection = access == Access::read_only ? PROT_READ : PROT_READ | PROT_WRITE;
  if (map_uncommitted(start, size, protection, MAP_SHARED, file.get()) == MAP_FAILED) throw_unmappable(size);
  check(::madvise(start, size, MADV_DONTFORK), "keep a mapping from forked children");
  check(::madvise(start, size, MADV_DONTDUMP), "keep a mapping out of core dumps");
}

Mapping::~Mapping() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

void Mapping::commit(const Fd& file, std::uint64_t offset, std::uint64_t size) const {
  const std::uint64_t skew = offset % page_size();
  offset -= skew;
  size += skew;
  if (restarting([&] { return ::madvise(&bytes()[offset], size, populate_write); }) == 0) return;
  if (errno != EINVAL) throw_errno("commit pages");
  // Before Linux 5.14. A signal undoes a whole fallocate call, so small steps keep it from starving.
  constexpr std::uint64_t step = std::uint64_t{1} << 20;
  for (std::uint64_t done = 0; done < size; done += step) {
    check(restarting([&] {
            return ::fallocate(file.get(), 0, static_cast<off_t>(offset + done),
                               static_cast<off_t>(std::min(step, size - done)));
          }),
          "commit pages");
  }
  // The kernel clears and maps those pages only at their first use.
  for (std::uint64_t done = 0; done < size; done += page_size())
    static_cast<void>(*static_cast<const volatile std::byte*>(&bytes()[offset + done]));
}

}  // namespace shmbroker::os
