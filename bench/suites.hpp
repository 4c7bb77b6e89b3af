#pragma once

#include <filesystem>

#include "harness/suite.hpp"

namespace bench {

/// `peers` is the folder that bench/peers/build.sh filled. `frames` is for each case of the ring buffer
/// study.
std::vector<Suite> all_suites(const std::filesystem::path& peers, std::size_t frames);

}  // namespace bench
