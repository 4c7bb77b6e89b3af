#include "os/users.hpp"

#include <grp.h>
#include <pwd.h>

#include <cerrno>
#include <charconv>
#include <vector>

namespace shmbroker::os {
namespace {

template <class Entry, class LookUp>
std::optional<std::uint32_t> find_id(const std::string& name, LookUp look_up, std::uint32_t Entry::*id) {
  std::uint32_t number = 0;
  const char* end = name.data() + name.size();
  if (const auto read = std::from_chars(name.data(), end, number);
      read.ec == std::errc{} && read.ptr == end) {
    return number;
  }
  Entry entry{};
  Entry* found = nullptr;
  std::vector<char> buffer(4096);
  while (look_up(name.c_str(), &entry, buffer.data(), buffer.size(), &found) == ERANGE) {
    buffer.resize(buffer.size() * 2);
  }
  if (found == nullptr) return std::nullopt;
  return entry.*id;
}

}  // namespace

std::optional<std::uint32_t> find_user(const std::string& name) {
  return find_id(name, ::getpwnam_r, &passwd::pw_uid);
}

std::optional<std::uint32_t> find_group(const std::string& name) {
  return find_id(name, ::getgrnam_r, &group::gr_gid);
}

}  // namespace shmbroker::os
