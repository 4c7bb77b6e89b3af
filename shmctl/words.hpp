// How the library's values are spelled in tables and JSON.
#pragma once

#include <string>

#include <shmbroker/node.hpp>

namespace shmctl {

inline const char* name_of(shmbroker::Link link) { return link == shmbroker::Link::ring ? "ring" : "zeromq"; }

inline const char* name_of(shmbroker::Pattern pattern) {
  using shmbroker::Pattern;
  return pattern == Pattern::queue ? "queue" : (pattern == Pattern::broadcast ? "broadcast" : "request");
}

inline const char* name_of(shmbroker::HugePages pages) {
  using shmbroker::HugePages;
  return pages == HugePages::none ? "none" : (pages == HugePages::pool ? "pool" : "transparent");
}

/// What was obtained for it, or nothing for plain memory.
inline std::string describe_pages(const shmbroker::MemoryInfo& memory) {
  std::string text;
  const auto add = [&](bool holds, const std::string& words) {
    text += holds ? (text.empty() ? "" : ", ") + words : "";
  };
  add(memory.is_prefaulted, "prefaulted");
  add(memory.is_locked, "locked");
  add(memory.huge_pages != shmbroker::HugePages::none,
      std::string(name_of(memory.huge_pages)) + " huge pages");
  add(memory.numa_node.has_value(), "NUMA node " + std::to_string(memory.numa_node.value_or(0)));
  return memory.is_prepared ? text : "not yet: " + text;
}

}  // namespace shmctl
