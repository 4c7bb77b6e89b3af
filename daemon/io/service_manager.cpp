#include "io/service_manager.hpp"

#include <systemd/sd-daemon.h>

#include <cstdlib>
#include <memory>

namespace shmbroker::io {

std::map<std::string, os::Fd> inherited_fds() {
  using Freed = std::unique_ptr<void, decltype(&std::free)>;
  char** names = nullptr;
  const int count = sd_listen_fds_with_names(1, &names);
  const Freed array(static_cast<void*>(names), &std::free);
  std::map<std::string, os::Fd> fds;
  for (int i = 0; i < count; ++i) {
    const Freed name(names[i], &std::free);
    fds.emplace(names[i], os::Fd(SD_LISTEN_FDS_START + i));
  }
  return fds;
}

void store_fd(const std::string& name, const os::Fd& fd) {
  const int number = fd.get();
  const int result =
      sd_pid_notify_with_fds(0, 0, ("FDSTORE=1\nFDPOLL=0\nFDNAME=" + name).c_str(), &number, 1);
  if (result >= 0) return;
  errno = -result;
  os::throw_errno("hand a descriptor to the service manager");
}

void remove_stored_fd(const std::string& name) noexcept {
  sd_notifyf(0, "FDSTOREREMOVE=1\nFDNAME=%s", name.c_str());
}

bool has_service_manager() {
  return std::getenv("NOTIFY_SOCKET") != nullptr;  // NOLINT(concurrency-mt-unsafe)
}

void notify_ready() { sd_notify(0, "READY=1"); }

}  // namespace shmbroker::io
