#include "os/memfd.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace shmbroker::os {
namespace {

struct flock one_byte(std::uint64_t offset) {
  struct flock range {};
  range.l_type = F_WRLCK;
  range.l_whence = SEEK_SET;
  range.l_start = static_cast<off_t>(offset);
  range.l_len = 1;
  return range;
}

Fd create_sealed(const std::string& label, std::uint64_t size, unsigned flags) {
  Fd file(check(::memfd_create(label.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING | flags), "create a memfd"));
  // The default mode is 0777, which would let the holder of a read-only descriptor reopen it for writing.
  check(::fchmod(file.get(), S_IRUSR | S_IWUSR), "restrict a memfd");
  check(::ftruncate(file.get(), static_cast<off_t>(size)),
        "make a memfd of " + std::to_string(size) + " bytes (raise its ulimit -f)");
  check(::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), "seal a memfd");
  return file;
}

}  // namespace

Fd create_memfd(const std::string& label, std::uint64_t size) { return create_sealed(label, size, 0); }

Fd create_huge_memfd(const std::string& label, std::uint64_t size) {
  constexpr unsigned two_mib = 21U << 26U;  // MFD_HUGE_2MB, which the C library does not name
  Fd file = create_sealed(label, size, MFD_HUGETLB | two_mib);
  // A shared mapping makes the reservation, which then stays with the file.
  void* address = ::mmap(nullptr, size, PROT_NONE, MAP_SHARED, file.get(), 0);
  if (address == MAP_FAILED) throw_errno("reserve huge pages");
  ::munmap(address, size);
  return file;
}

Fd create_memfd_of(const std::string& label, std::string_view content) {
  Fd file = create_memfd(label, content.size());
  while (!content.empty()) {
    const auto written = restarting([&] { return ::write(file.get(), content.data(), content.size()); });
    content.remove_prefix(static_cast<std::size_t>(check(written, "fill a memfd")));
  }
  return file;
}

std::string read_whole(const Fd& file) {
  std::string content(file_size(file), '\0');
  std::size_t done = 0;
  while (done < content.size()) {
    const auto got = restarting(
        [&] { return ::pread(file.get(), &content[done], content.size() - done, static_cast<off_t>(done)); });
    if (check(got, "read a memfd") == 0) break;
    done += static_cast<std::size_t>(got);
  }
  content.resize(done);
  return content;
}

std::uint64_t file_size(const Fd& file) {
  struct stat status {};
  check(::fstat(file.get(), &status), "read the size of a memfd");
  return static_cast<std::uint64_t>(status.st_size);
}

void punch_hole(const Fd& file, std::uint64_t offset, std::uint64_t size) {
  check(restarting([&] {
          return ::fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                             static_cast<off_t>(offset), static_cast<off_t>(size));
        }),
        "return pages to the kernel");
}

void lock_byte(const Fd& file, std::uint64_t offset) {
  struct flock range = one_byte(offset);
  check(::fcntl(file.get(), F_OFD_SETLK, &range), "lock a client's token");
}

bool is_byte_locked(const Fd& file, std::uint64_t offset) {
  struct flock range = one_byte(offset);
  check(::fcntl(file.get(), F_OFD_GETLK, &range), "test a client's token");
  return range.l_type != F_UNLCK;
}

}  // namespace shmbroker::os
