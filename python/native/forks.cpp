#include "forks.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "guarded.hpp"

namespace shmbroker::python {
namespace {

/// In all. The largest views beyond it read as zeroes in the child.
constexpr std::size_t most_copied = std::size_t{1} << 30U;

struct Pages {
  std::uintptr_t start;
  std::size_t size;
  void* copy = MAP_FAILED;
};

struct Fork {
  std::vector<Pages> pages;
  std::size_t uncopied = 0;
  bool is_pythons = false;  // its thread has the GIL, and the child goes on in Python
};

Fork& this_fork() {
  thread_local Fork fork;
  return fork;
}

std::vector<Pages> viewed_pages() {
  const auto page = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  std::vector<Pages> all;
  for (const Guarded* object : viewed_objects()) {
    if (object->is_inherited()) continue;  // those are private pages already
    for (const std::span<const std::byte> range : object->ranges()) {
      const auto first = std::bit_cast<std::uintptr_t>(range.data());
      if (!range.empty())
        all.push_back({first / page * page, (first % page + range.size() + page - 1) / page * page});
    }
  }
  std::ranges::sort(all, {}, &Pages::start);
  std::vector<Pages> merged;
  for (const Pages& next : all) {
    if (merged.empty() || next.start >= merged.back().start + merged.back().size) {
      merged.push_back(next);
    } else {
      merged.back().size = std::max(merged.back().size, next.start + next.size - merged.back().start);
    }
  }
  std::ranges::sort(merged, {}, &Pages::size);
  return merged;
}

void* map_private(void* place, std::size_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (place == nullptr ? 0 : MAP_FIXED);
  return ::mmap(place, size, PROT_READ | PROT_WRITE, flags, -1, 0);
}

void copy_views() noexcept {
  Fork& fork = this_fork();
  if (!std::exchange(fork.is_pythons, false)) return;
  fork.pages = viewed_pages();
  std::size_t total = 0;
  for (Pages& pages : fork.pages) {
    total += pages.size;
    if (total <= most_copied) pages.copy = map_private(nullptr, pages.size);
    if (pages.copy == MAP_FAILED) {
      fork.uncopied += pages.size;
    } else {
      std::memcpy(pages.copy, std::bit_cast<const void*>(pages.start), pages.size);
    }
  }
}

void drop_copies() noexcept {
  for (const Pages& pages : std::exchange(this_fork().pages, {})) {
    if (pages.copy != MAP_FAILED) ::munmap(pages.copy, pages.size);
  }
}

/// It runs before anything else in the child can map those addresses.
void place_copies() noexcept {
  InSdk::forget_threads();
  for (Pages& pages : this_fork().pages) {
    void* const place = std::bit_cast<void*>(pages.start);
    if (::msync(place, 1, MS_ASYNC) == 0) continue;  // a message from a network lies in the heap
    if (pages.copy == MAP_FAILED ||
        ::mremap(pages.copy, pages.size, pages.size, MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED) {
      map_private(place, pages.size);
    } else {
      pages.copy = MAP_FAILED;
    }
  }
  drop_copies();
  this_fork().uncopied = 0;
}

}  // namespace

void watch_forks(nb::module_& module) {
  ::pthread_atfork(copy_views, drop_copies, place_copies);
  module.def("before_fork", [] { this_fork().is_pythons = true; });
  module.def("take_uncopied_bytes", [] { return std::exchange(this_fork().uncopied, 0); });
}

}  // namespace shmbroker::python
