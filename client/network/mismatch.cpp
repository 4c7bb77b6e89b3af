#include "client/network/mismatch.hpp"

#include "client/network/ipc_path.hpp"
#include "client/network/port_guard.hpp"

namespace shmbroker::detail {
namespace {

constexpr std::chrono::seconds longest_silence{3};

bool has_listener(const transports::Address& address) {
  const os::Uncancellable whole;
  return address.scheme == "ipc" ? transports::is_path_taken(address) : is_port_taken(address);
}

}  // namespace

void watch_for_mismatch(Pollable& end, const SocketConfig& socket, const transports::Address& address,
                        const std::shared_ptr<SessionLog>& log) {
  if (socket.names_transport || (address.scheme != "tcp" && address.scheme != "ipc")) return;
  const Clock::time_point due =
      Clock::now() + std::min<Clock::duration>(socket.connect_timeout.span(), longest_silence);
  const Reminder reminder = [subject = end.subject(), address, log, due](bool has_had_peer) {
    if (has_had_peer) return true;
    const bool listens = has_listener(address);
    if (!listens && Clock::now() < due) return false;
    log->warn(
        proto::text(subject, listens ? "a socket of a network transport listens at " : "no peer has come to ",
                    address.text(),
                    ", and this end is on shmem because it names no transport. FairMQ's default is zeromq; ",
                    "to meet such a peer set transport=zeromq, or else set transport=shmem at both ends"));
    return true;
  };
  if (!has_listener(address) || !reminder(false)) end.set_reminder(reminder);
}

}  // namespace shmbroker::detail
