#include "io/machine.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "os/fd.hpp"
#include "os/users.hpp"
#include "proto/text.hpp"

namespace shmbroker::io {
namespace {

namespace fs = std::filesystem;

template <class Which>
std::uint64_t raise_limit(Which which) {
  rlimit limit{};
  os::check(::getrlimit(which, &limit), "read a resource limit");
  const rlimit raised{.rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max};
  return ::setrlimit(which, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

/// The least of `memory` and the limits of this process's cgroup and its ancestors, in version 1 or 2.
std::uint64_t within_cgroups(std::uint64_t memory) {
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    const fs::path root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (fs::path group = fs::path(line.substr(line.find(':', line.find(':') + 1) + 1)).relative_path();;
         group = group.parent_path()) {
      std::ifstream file(root / group / (unified ? "memory.max" : "memory.limit_in_bytes"));
      if (std::uint64_t limit = 0; file >> limit) memory = std::min(memory, limit);
      if (group.empty()) break;
    }
  }
  return memory;
}

/// Stops one byte past the limit, so that a wrong or endless file is refused quickly.
std::string read_config(const fs::path& path) {
  const os::Fd file(os::check(::open(path.c_str(), O_RDONLY | O_CLOEXEC), "open it"));
  std::string text(core::max_config_size + 1, '\0');
  std::size_t size = 0;
  while (size < text.size()) {
    const auto got = os::check(
        os::restarting([&] { return ::read(file.get(), &text[size], text.size() - size); }), "read it");
    if (got == 0) break;
    size += static_cast<std::size_t>(got);
  }
  text.resize(size);
  return text;
}

}  // namespace

core::Machine claim_machine() {
  raise_limit(RLIMIT_FSIZE);  // it bounds a memfd too
  const auto memory = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) *
                      static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  return {.memory = within_cgroups(memory), .fds = raise_limit(RLIMIT_NOFILE), .find_user = os::find_user};
}

core::Config load_config(const ConfigFile& file, const core::Machine& machine) {
  if (!file.path) return core::parse_config("", machine);
  const std::string name = "configuration " + proto::quote(file.path->string()) + ": ";
  try {
    return core::parse_config(read_config(*file.path), machine);
  } catch (const proto::Refusal& refusal) {
    proto::refuse(refusal.errc(), name, refusal.what());
  } catch (const std::system_error& error) {
    if (file.optional && error.code() == std::errc::no_such_file_or_directory)
      return core::parse_config("", machine);
    proto::refuse(Errc::system, name, error.what(), "; check the path given to --config");
  }
}

}  // namespace shmbroker::io
