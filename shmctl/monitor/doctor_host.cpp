#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <shmbroker/text.hpp>

#include "monitor/doctor.hpp"
#include "os/mapping.hpp"
#include "os/memfd.hpp"
#include "os/placement.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;
using std::to_string;
using Level = Finding::Level;
namespace fs = std::filesystem;

constexpr std::uint64_t control_space = std::uint64_t{9} << 28U;  // what a client maps beside the session

std::string text_of(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

/// The number that follows `key`.
std::optional<std::uint64_t> number_in(const fs::path& file, const std::string& key = "") {
  const std::string text = text_of(file);
  const std::size_t at = text.find(key);
  std::uint64_t number = 0;
  if (at == std::string::npos || !(std::istringstream(text.substr(at + key.size())) >> number))
    return std::nullopt;
  return number;
}

std::uint64_t meminfo(const std::string& key) { return number_in("/proc/meminfo", key + ":").value_or(0); }

template <class Which>
std::uint64_t soft_limit(Which which) {
  rlimit limit{};
  ::getrlimit(which, &limit);
  return limit.rlim_cur;
}

/// The least limit of this process's cgroup and its ancestors, in version 1 or 2.
std::uint64_t cgroup_limit() {
  std::uint64_t least = UINT64_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    fs::path folder = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (const fs::path& step : fs::path(line.substr(line.find('/')))) {
      folder /= step.relative_path();
      least = std::min(
          least, number_in(folder / (unified ? "memory.max" : "memory.limit_in_bytes")).value_or(least));
    }
  }
  return least;
}

Finding check_budget(const QuotaInfo& budget) {
  const std::uint64_t total = meminfo("MemTotal") * 1024;
  const std::uint64_t available = meminfo("MemAvailable") * 1024 + meminfo("Hugetlb") * 1024;
  const std::uint64_t left = budget.limit - std::min(budget.limit, budget.used);
  const std::string remedy =
      R"(lower "budget" in the daemon's configuration, or the OOM killer comes before the error)";
  if (budget.limit > total) {
    return {Level::warning, "budget",
            format_size(budget.limit) + " is more than the node's " + format_size(total), remedy};
  }
  if (left > available) {
    return {
        Level::warning, "budget",
        format_size(left) + " of it is unspent, and the node has " + format_size(available) + " available",
        remedy};
  }
  return {Level::ok, "budget",
          format_size(budget.used) + " committed of " + format_size(budget.limit) + ", on a node with " +
              format_size(total)};
}

/// What the caller's sessions may commit, which is also their default size.
std::uint64_t own_quota(const NodeInfo& node) {
  std::uint64_t least = UINT64_MAX;
  for (const QuotaInfo& quota : node.quotas) {
    if (quota.resource == "bytes" && quota.uid.value_or(::geteuid()) == ::geteuid())
      least = std::min(least, quota.limit);
  }
  return least;
}

Finding check_cgroup(std::uint64_t quota) {
  const std::uint64_t limit = cgroup_limit();
  if (limit >= quota) return {Level::ok, "cgroup", "it has room for your quota of " + format_size(quota)};
  return {Level::warning, "cgroup",
          "it allows " + format_size(limit) + ", less than your quota of " + format_size(quota) +
              ", and pays for the pages that you allocate",
          "give sessions a size below that, or raise the job's or container's memory limit"};
}

Finding check_address_space(std::uint64_t quota) {
  const std::uint64_t limit = soft_limit(RLIMIT_AS);
  if (limit >= quota + control_space)
    return {Level::ok, "address space", "a session of the default size fits"};
  if (limit <= control_space) {
    return {
        Level::failure, "address space",
        "the limit is " + format_size(limit) + ", and any session needs over " + format_size(control_space),
        "raise ulimit -v or LimitAS="};
  }
  return {Level::warning, "address space",
          "the limit is " + format_size(limit) +
              ", so a client reaches only a part of a session of the default size, " + format_size(quota),
          "raise ulimit -v or LimitAS=, or give sessions a smaller size"};
}

Finding check_open_files() {
  const std::uint64_t limit = soft_limit(RLIMIT_NOFILE);
  constexpr std::uint64_t per_link = 3;
  constexpr std::uint64_t fixed = 32;  // a client's, libzmq's and a program's own
  const std::string detail = "the limit of " + to_string(limit) + " allows about " +
                             to_string((limit - std::min(limit, fixed)) / per_link) +
                             " zeromq links in a process";
  if (limit >= 1024) return {Level::ok, "open files", detail};
  return {Level::warning, "open files", detail, "raise ulimit -n or LimitNOFILE= to 1024 or more"};
}

Finding check_locked_memory() {
  const std::uint64_t limit = soft_limit(RLIMIT_MEMLOCK);
  if (limit == RLIM_INFINITY) return {Level::ok, "locked memory", "it has no limit"};
  return {Level::note, "locked memory", "without CAP_IPC_LOCK a process may lock " + format_size(limit),
          "to lock a larger session, raise ulimit -l or LimitMEMLOCK= for its clients"};
}

Finding check_overcommit() {
  if (number_in("/proc/sys/vm/overcommit_memory") != 2U) return {Level::ok, "overcommit", "it is not strict"};
  return {Level::note, "overcommit",
          "it is strict, so the node commits " + format_size(meminfo("CommitLimit") * 1024) + " at most",
          "keep the budget below that, or raise vm.overcommit_ratio"};
}

constexpr std::uint64_t huge_page = std::uint64_t{2} << 20U;

/// Sessions use the pool of 2 MiB pages, which need not be the kernel's default one.
Finding check_page_pool() {
  const fs::path pool = "/sys/kernel/mm/hugepages/hugepages-2048kB";
  const auto count = [&](const char* file) { return number_in(pool / file).value_or(0); };
  if (!number_in(pool / "nr_hugepages"))
    return {Level::note, "huge pages", "the kernel has no pool of 2 MiB pages",
            "use transparent ones, or none"};
  const std::string remedy = "raise " + (pool / "nr_hugepages").string();
  const std::uint64_t growth = count("nr_overcommit_hugepages") -
                               std::min(count("nr_overcommit_hugepages"), count("surplus_hugepages"));
  const std::uint64_t pages = count("nr_hugepages") + growth;
  const std::uint64_t free = count("free_hugepages") - count("resv_hugepages") + growth;
  if (pages == 0)
    return {Level::note, "huge pages", "the pool is empty",
            "for sessions on huge pages from the pool, " + remedy};
  const std::string detail =
      "the pool has " + format_size(free * huge_page) + " free of " + format_size(pages * huge_page);
  if (free != 0) return {Level::ok, "huge pages", detail};
  return {Level::warning, "huge pages", detail, remedy + ", or end what uses them"};
}

/// It makes one as a client would, since neither the kernel's version nor its settings tell.
Finding check_transparent_pages() try {
  const os::Fd file = os::create_memfd("shmbroker-doctor", huge_page);
  const os::Mapping mapping(file, os::Access::read_write);
  mapping.commit(file, 0, huge_page);
  os::collapse(mapping.bytes());
  return {Level::ok, "huge pages", "transparent ones can be had"};
} catch (const std::system_error& error) {
  return {Level::note, "huge pages", "transparent ones cannot be had (" + error.code().message() + ")",
          "they need Linux 6.1, pages of 4 KiB, free memory, and no deny in "
          "/sys/kernel/mm/transparent_hugepage/shmem_enabled; or use the pool"};
}

}  // namespace

void check_host(Findings& findings, const std::optional<NodeInfo>& node) {
  if (::access("/proc/self/fd", X_OK) != 0) {
    findings.push_back(
        {Level::failure, "proc", "/proc is not mounted", "mount it; clients need /proc/self/fd"});
    return;
  }
  if (node) {
    const std::uint64_t quota = own_quota(*node);
    findings.insert(findings.end(),
                    {check_budget(budget_of(*node)), check_cgroup(quota), check_address_space(quota)});
  }
  findings.insert(findings.end(), {check_open_files(), check_locked_memory(), check_overcommit(),
                                   check_page_pool(), check_transparent_pages()});
}

}  // namespace shmctl
