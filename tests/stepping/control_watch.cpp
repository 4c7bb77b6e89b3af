#include "control_watch.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <sstream>
#include <stdexcept>

#include "support/process.hpp"

namespace stepping {
namespace {

constexpr std::string_view control_file_name = "memfd:shmbroker-control";

ino_t inode_of_mapped_control() {
  std::istringstream maps(testing::read_file("/proc/self/maps"));
  for (std::string line; std::getline(maps, line);) {
    if (line.find(control_file_name) == std::string::npos) continue;
    std::istringstream fields(line);
    std::string skipped;
    ino_t inode = 0;
    fields >> skipped >> skipped >> skipped >> skipped >> inode;
    return inode;
  }
  throw std::runtime_error("this process has no session open");
}

/// A client closes its descriptor once it has mapped the file, so this opens the daemon's.
os::Fd open_control(pid_t daemon) {
  const ino_t inode = inode_of_mapped_control();
  for (const auto& entry : std::filesystem::directory_iterator("/proc/" + std::to_string(daemon) + "/fd")) {
    struct stat status {};
    std::error_code closed_meanwhile;
    const std::string name = std::filesystem::read_symlink(entry, closed_meanwhile);
    if (name.find(control_file_name) == std::string::npos) continue;
    os::Fd file(::open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
    if (file && ::fstat(file.get(), &status) == 0 && status.st_ino == inode) return file;
  }
  throw std::runtime_error("the daemon does not have the session's control memory open");
}

bool is_time(std::uint64_t offset) {
  using namespace proto;
  if (offset >= tickets_at && offset < notes_at)
    return (offset - tickets_at) % sizeof(Ticket) == offsetof(Ticket, since);
  if (offset >= endpoints_at && offset < link_ends_at)
    return (offset - endpoints_at) % sizeof(EndpointSlot) == offsetof(EndpointSlot, activity_since);
  return offset == offsetof(Header, clock);
}

}  // namespace

ControlWatch::ControlWatch(pid_t daemon)
    : file_(open_control(daemon)), mapping_(file_, os::Access::read_only) {}

bool ControlWatch::has_changed() {
  find_new_pages();
  bool changed = false;
  const std::byte* memory = mapping_.bytes().data();
  for (Page& page : pages_) {
    const std::byte* now = memory + page.offset;
    std::byte* before = page.copy.data();
    if (std::memcmp(now, before, proto::page_size) == 0) continue;
    for (std::size_t at = 0; at < proto::page_size && !changed; at += sizeof(proto::Word32))
      changed = std::memcmp(now + at, before + at, sizeof(proto::Word32)) != 0 && !is_time(page.offset + at);
    std::memcpy(before, now, proto::page_size);
  }
  return changed;
}

void ControlWatch::find_new_pages() {
  struct stat status {};
  os::check(::fstat(file_.get(), &status), "examine the control memory");
  if (std::exchange(blocks_, status.st_blocks) == status.st_blocks) return;
  for (off_t at = 0; (at = ::lseek(file_.get(), at, SEEK_DATA)) >= 0; at += off_t{proto::page_size}) {
    const auto offset = static_cast<std::uint64_t>(at);
    const auto place = std::ranges::lower_bound(pages_, offset, {}, &Page::offset);
    if (place == pages_.end() || place->offset != offset)
      pages_.insert(place, {offset, std::vector<std::byte>(proto::page_size)});
  }
}

}  // namespace stepping
