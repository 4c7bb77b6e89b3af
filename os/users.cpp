#include "os/users.hpp"

#include <grp.h>
#include <pwd.h>

#include <cerrno>
#include <charconv>
#include <vector>

namespace shmbroker::os {
namespace {

/// Runs one of getpwnam_r and its kin, and gives a field of the entry as a `Value`.
template <class Value, class Key, class LookUp, class Entry, class Field>
std::optional<Value> find_field(Key key, LookUp look_up, Field Entry::*field) {
  Entry entry{};
  Entry* found = nullptr;
  std::vector<char> buffer(4096);
  while (look_up(key, &entry, buffer.data(), buffer.size(), &found) == ERANGE)
    buffer.resize(buffer.size() * 2);
  if (found == nullptr) return std::nullopt;
  return Value(entry.*field);
}

template <class Entry, class LookUp>
std::optional<std::uint32_t> find_id(const std::string& name, LookUp look_up, std::uint32_t Entry::*id) {
  std::uint32_t number = 0;
  const char* end = name.data() + name.size();
  if (const auto read = std::from_chars(name.data(), end, number);
      read.ec == std::errc{} && read.ptr == end) {
    return number;
  }
  return find_field<std::uint32_t>(name.c_str(), look_up, id);
}

}  // namespace

std::optional<std::uint32_t> find_user(const std::string& name) {
  return find_id(name, ::getpwnam_r, &passwd::pw_uid);
}

std::optional<std::uint32_t> find_group(const std::string& name) {
  return find_id(name, ::getgrnam_r, &group::gr_gid);
}

std::string user_name(std::uint32_t uid) {
  return find_field<std::string>(uid, ::getpwuid_r, &passwd::pw_name).value_or(std::to_string(uid));
}

std::string group_name(std::uint32_t gid) {
  return find_field<std::string>(gid, ::getgrgid_r, &group::gr_name).value_or(std::to_string(gid));
}

}  // namespace shmbroker::os
