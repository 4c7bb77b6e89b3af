#include "io/fd_store.hpp"

#include <unistd.h>

#include <array>
#include <charconv>
#include <cstring>

#include "core/state_log.hpp"
#include "io/service_manager.hpp"
#include "os/memfd.hpp"
#include "proto/crash_point.hpp"
#include "proto/layout.hpp"
#include "proto/text.hpp"

namespace shmbroker::io {
namespace {

constexpr const char* index_name = "index";
constexpr std::size_t entry_size = 128;
constexpr int code_base = 36;
constexpr std::size_t max_code_size = 3;
static_assert(FdStore::capacity <= code_base * code_base * code_base);
static_assert(FdStore::capacity * (max_code_size + 1) + 1024 <= 128 * 1024);

struct Header {
  std::uint64_t magic = 0x7865646e69ULL;
  // Also of the names, and of what each stands for. 2 is 1 with more in control memory and in the records. It
  // keeps the daemon of 1.0.0 away, which would misread that.
  std::uint64_t format = 2;
  std::uint64_t layout = proto::layout_version;
  bool operator==(const Header&) const = default;
};

std::string code_of(std::size_t slot) {
  std::array<char, max_code_size> code{};
  return {code.data(), std::to_chars(code.begin(), code.end(), slot, code_base).ptr};
}

void write_at(const os::Fd& index, std::size_t offset, const void* bytes, std::size_t size) {
  os::check(::pwrite(index.get(), bytes, size, static_cast<off_t>(offset)), "write the index of descriptors");
}

void write_header(const os::Fd& index) {
  const Header header;
  write_at(index, 0, &header, sizeof header);
}

void hand_over(const std::string& code, const os::Fd& fd) {
  errno = notify("FDSTORE=1\nFDPOLL=0\nFDNAME=" + code, fd);
  if (errno != 0) os::throw_errno("hand a descriptor to the service manager");
}

bool take_back(const std::string& code) { return notify("FDSTOREREMOVE=1\nFDNAME=" + code) == 0; }

void check_header(const std::string& index) {
  const Header own;
  Header found{.magic = 0};
  if (index.size() >= sizeof found) std::memcpy(static_cast<void*>(&found), index.data(), sizeof found);
  if (found.magic != own.magic) throw core::UnknownState("the stored descriptors have no index");
  if (found == own || found == Header{.format = 1}) return;
  throw core::UnknownState(proto::text("the stored sessions have format ", found.format, " and layout ",
                                       found.layout, ", and this release reads up to format ", own.format,
                                       " and layout ", own.layout));
}

}  // namespace

NamedFds FdStore::take_up(NamedFds inherited) {
  if (inherited.empty()) return {};
  if (auto entry = inherited.extract(index_name)) index_ = std::move(entry.mapped());
  const std::string index = index_ ? os::read_whole(index_) : "";
  check_header(index);

  std::map<std::size_t, os::Fd> by_slot;
  for (auto& [code, fd] : inherited) {
    std::size_t slot = capacity;
    std::from_chars(code.data(), code.data() + code.size(), slot, code_base);
    if (slot >= capacity || code != code_of(slot) || (slot + 2) * entry_size > index.size())
      throw core::UnknownState("a stored descriptor has the unknown name " + proto::quote(code));
    by_slot[slot] = std::move(fd);
  }
  write_header(index_);
  NamedFds fds;
  for (auto& [slot, fd] : by_slot) {
    while (end_ < slot) vacant_.insert(end_++);
    ++end_;
    const std::string_view entry = std::string_view(index).substr((slot + 1) * entry_size, entry_size);
    const std::string name(entry.substr(0, entry.find('\0')));
    if (slots_.emplace(name, slot).second) {
      fds[name] = std::move(fd);
    } else {
      release(slot);
    }
  }
  return fds;
}

void FdStore::add(const std::string& name, const os::Fd& fd) {
  if (name.size() >= entry_size) throw std::length_error("the name of a stored descriptor is too long");
  if (!index_) create_index();
  if (vacant_.empty() && end_ == capacity) {
    errno = EDQUOT;
    os::throw_errno(
        proto::text("keep more than ", capacity, " descriptors for a restart (end some sessions)"));
  }
  if (vacant_.empty()) vacant_.insert(end_++);
  const std::size_t slot = *vacant_.begin();
  std::array<char, entry_size> entry{};
  name.copy(entry.data(), name.size());
  write_at(index_, (slot + 1) * entry_size, entry.data(), entry.size());
  proto::crash_point("descriptor.named");
  hand_over(code_of(slot), fd);
  proto::crash_point("descriptor.stored");
  vacant_.erase(slot);
  remove(name);
  slots_[name] = slot;
}

void FdStore::remove(const std::string& name) noexcept {
  if (const auto entry = slots_.extract(name)) release(entry.mapped());
}

void FdStore::set_config(const os::Fd& fd) {
  take_back(config_name);
  hand_over(config_name, fd);
}

void FdStore::clear() noexcept {
  while (!slots_.empty()) remove(slots_.begin()->first);
  if (vacant_.size() == end_ && take_back(index_name)) index_.reset();
}

void FdStore::create_index() {
  os::Fd index = os::create_memfd("shmbroker-index", (capacity + 1) * entry_size);
  write_header(index);
  hand_over(index_name, index);
  index_ = std::move(index);
}

void FdStore::release(std::size_t slot) noexcept {
  // If the manager still has the descriptor, its entry must stay.
  if (take_back(code_of(slot))) vacant_.insert(slot);
}

}  // namespace shmbroker::io
