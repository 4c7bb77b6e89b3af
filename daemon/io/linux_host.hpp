// The core's Host, made of memfds, locks, sockets and pipes.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "core/host.hpp"
#include "io/event_loop.hpp"
#include "io/janitor.hpp"
#include "io/runtime_folder.hpp"

namespace shmbroker::io {

/// What the sessions' hosts share.
struct Surroundings {
  EventLoop& loop;
  const RuntimeFolder& folder;
  std::function<void(std::uint64_t token, bool broken)> on_doorbell;
  Janitor janitor{};
  std::vector<os::Fd> outbox{};  // the descriptors of the reply that is being made
};

class LinuxHost final : public core::Host {
 public:
  explicit LinuxHost(Surroundings& surroundings) : surroundings_(surroundings) {}

  [[nodiscard]] core::TimePoint now() const override { return os::Clock::now(); }
  std::unique_ptr<core::SessionHost> create_session() override;
  void log(core::Severity severity, const std::string& line, const core::Subject& subject) override;
  [[nodiscard]] core::Service service() const override;

  void note_config(const std::optional<std::filesystem::path>& file, const std::optional<std::string>& fault);

  /// The sessions whose descriptors all came back from the service manager. The rest were never committed, or
  /// were being removed, and are removed now.
  std::vector<std::unique_ptr<core::SessionHost>> recover(std::map<std::string, os::Fd> fds);

 private:
  Surroundings& surroundings_;
  std::optional<std::string> config_file_;
  std::optional<std::string> config_fault_;
};

}  // namespace shmbroker::io
