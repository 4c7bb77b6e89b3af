// Each numbered folder here holds what one release said and stored. Every later release must read all of
// them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <shmbroker/text.hpp>

namespace testing {

inline const std::filesystem::path releases_folder = SHMBROKER_SOURCE_DIR "/tests/compatibility";

/// That file of every release.
inline std::vector<std::string> of_each_release(const std::string& file) {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(releases_folder)) {
    if (entry.is_directory() && entry.path().has_extension())  // a version, such as 1.0.0
      paths.push_back(entry.path() / file);
  }
  return paths;
}

inline std::string of_this_release(const std::string& file) {
  return releases_folder / shmbroker::version() / file;
}

}  // namespace testing
