// A topology file on the loopback, and its processes.
#pragma once

#include <deque>

#include <shmbroker/timeframe.hpp>

#include "support/wiring.hpp"

namespace testing {

/// So long that a busy machine is no death.
constexpr const char* patient = R"("heartbeat_timeout_ms": 60000, "frame_timeout_ms": 60000,)";

class Site {
 public:
  /// `keys` end in a comma. Without `sampler_keys` it has no sampler.
  Site(std::size_t senders, std::size_t builders, const std::string& keys,
       const std::string& sampler_keys = "")
      : ports_(senders + builders + 2), senders_(senders) {
    const auto address = [&](std::size_t port) { return '"' + ports_[port].address() + "\","; };
    std::string text = "{" + keys + R"("senders": [)";
    for (std::size_t port = 0; port < senders + builders; ++port)
      text += (port == senders ? R"(], "builders": [)" : "") + address(port);
    text += "],";
    if (!sampler_keys.empty()) {
      text += R"("sampler": {"address": )" + address(senders + builders) + R"("reports": )" +
              address(senders + builders + 1) + sampler_keys + "}";
    }
    write_file(path(), text + "}");
  }

  [[nodiscard]] std::string path() const { return folder_ / "topology.json"; }
  [[nodiscard]] timeframe::Topology topology() const { return timeframe::Topology::load(path()); }
  [[nodiscard]] std::string builder_address(std::size_t index) const {
    return ports_[senders_ + index].address();
  }

  [[nodiscard]] std::unique_ptr<Process> start(const std::string& role, std::size_t index = 0) const {
    return std::make_unique<Process>(
        Words{program("shmtimeframe"), path(), "--json", "--role", role, "--index", std::to_string(index)});
  }

 private:
  TempFolder folder_;
  std::deque<Port> ports_;
  std::size_t senders_;
};

/// The sum of the numbers under that key in lines of JSON.
inline std::uint64_t total(const std::string& reports, const std::string& key) {
  const std::string mark = '"' + key + "\": ";
  std::size_t at = reports.find(mark);
  if (at == std::string::npos) throw std::runtime_error("no " + key + " in: " + reports);
  std::uint64_t sum = 0;
  for (; at != std::string::npos; at = reports.find(mark, at + 1))
    sum += std::stoull(reports.substr(at + mark.size()));
  return sum;
}

}  // namespace testing
