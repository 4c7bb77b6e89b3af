// The peers that are programs in other languages. bench/peers/build.sh makes them.
#include <unistd.h>

#include "drivers/drivers.hpp"
#include "harness/sides.hpp"

namespace bench {
namespace {

/// MEASURE SIZE DEPTH SECONDS SIDE WAIT NAME, where the name is the run's own.
Driver program(const std::vector<std::string>& command, bool spins) {
  return [=](const Setup& setup) {
    std::vector<std::string> words = command;
    words.insert(
        words.end(),
        {std::array{"rate", "bandwidth", "latency", "cpu"}.at(static_cast<std::size_t>(setup.measure)),
         std::to_string(setup.size), std::to_string(setup.depth), std::to_string(setup.duration.count()),
         std::to_string(setup.side), spins ? "spin" : "block", "shmbench-" + std::to_string(::getppid())});
    become(words);
  };
}

}  // namespace

Driver iceoryx2(const std::filesystem::path& peers, bool spins) {
  const std::filesystem::path file = peers / "iceoryx2-driver";
  return exists(file) ? program({file}, spins) : nullptr;
}

Driver aeron(const std::filesystem::path& peers) {
  if (!exists(peers / "AeronDriver.class")) return nullptr;
  return program(
      {"java", "-cp", peers.string() + ":" + (peers / "aeron-all.jar").string(), "-XX:+UseParallelGC",
       "--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED", "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
       "-Dagrona.disable.bounds.checks=true", "-Daeron.pre.touch.mapped.memory=true", "AeronDriver"},
      true);
}

#ifndef SHMBENCH_ICEORYX
Driver iceoryx(bool /*spins*/) { return nullptr; }
std::shared_ptr<void> start_iceoryx_daemon() { return nullptr; }
#endif

}  // namespace bench
