// Any file is read to its end or refused, and never gives more bytes than it has.
#include <sys/mman.h>
#include <unistd.h>

#include "mcap/reader.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const shmbroker::os::Fd file(::memfd_create("recording", MFD_CLOEXEC));
  if (::write(file.get(), data, size) != static_cast<ssize_t>(size)) std::abort();
  try {
    shmctl::mcap::Reader reader(file);
    while (const std::optional<shmctl::mcap::Item> item = reader.next()) {
      for (const std::uint64_t part : item->part_sizes) {
        if (part > size) std::abort();
        std::vector<std::byte> bytes(part);
        reader.read_part(bytes);
      }
    }
  } catch (const shmctl::mcap::Unreadable& error) {
    if (std::string_view(error.what()).starts_with("has shrunk")) std::abort();
  }
  return 0;
}
