#include "os/mapping.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <boost/interprocess/mapped_region.hpp>

#include "os/memfd.hpp"

namespace shmbroker::os {
namespace {

namespace ipc = boost::interprocess;

constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, which older C libraries do not name

/// Presents a descriptor as Boost's MemoryMappable.
struct Mappable {
  int fd;
  [[nodiscard]] ipc::mapping_handle_t get_mapping_handle() const {
    return ipc::ipcdetail::mapping_handle_from_file_handle(fd);
  }
};

[[noreturn]] void throw_unmappable(std::uint64_t size) {
  throw_errno("map " + std::to_string(size) + " bytes (raise ulimit -v, or give the session a smaller size)");
}

/// Address space that a fixed mapping may replace.
void* reserve_aligned(std::uint64_t size) {
  constexpr std::size_t alignment = std::size_t{2} << 20U;
  void* const whole =
      ::mmap(nullptr, size + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (whole == MAP_FAILED) throw_unmappable(size);
  const std::size_t skip = -reinterpret_cast<std::uintptr_t>(whole) % alignment;
  const std::size_t page = ipc::mapped_region::get_page_size();
  std::byte* const start = static_cast<std::byte*>(whole) + skip;
  if (skip != 0) ::munmap(whole, skip);
  ::munmap(start + (size + page - 1) / page * page, alignment - skip);
  return start;
}

}  // namespace

Mapping::Mapping() = default;
Mapping::Mapping(Mapping&& other) noexcept = default;
Mapping& Mapping::operator=(Mapping&& other) noexcept = default;
Mapping::~Mapping() = default;

Mapping::Mapping(const Fd& file, Access access) {
  const std::uint64_t size = file_size(file);
  void* const address = reserve_aligned(size);
  try {
    region_ = std::make_unique<ipc::mapped_region>(
        Mappable{file.get()}, access == Access::read_only ? ipc::read_only : ipc::read_write, 0, size,
        address, MAP_FIXED);
  } catch (const ipc::interprocess_exception& error) {
    ::munmap(address, size);
    errno = error.get_native_error();
    throw_unmappable(size);
  }
  check(::madvise(region_->get_address(), size, MADV_DONTFORK), "keep a mapping from forked children");
  check(::madvise(region_->get_address(), size, MADV_DONTDUMP), "keep a mapping out of core dumps");
}

std::span<std::byte> Mapping::bytes() const noexcept {
  if (!region_) return {};
  return {static_cast<std::byte*>(region_->get_address()), region_->get_size()};
}

void Mapping::commit(const Fd& file, std::uint64_t offset, std::uint64_t size) const {
  const std::uint64_t skew = offset % ipc::mapped_region::get_page_size();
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
}

}  // namespace shmbroker::os
