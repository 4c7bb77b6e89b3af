#pragma once

#include <filesystem>

#include <shmbroker/options.hpp>

#include "harness.hpp"

namespace bench {

/// Latency alone: one cache line each way.
double cache_line(Setup setup);
/// The least that a queue between two cores can do: 64-byte slots, no ownership, no recovery.
double bare_ring(Setup setup);
/// PUSH and PULL over IPC, carrying 32 bytes.
double bare_zeromq(Setup setup);
double shmbroker_link(Setup setup, const shmbroker::ChannelOptions& options);
/// As many blocks as the capacity go round. Its latency is the whole time from a lone send to the callback.
double shmbroker_region(Setup setup, const shmbroker::ChannelOptions& options);
/// Rate alone, to two lossless receivers.
double shmbroker_broadcast(Setup setup, shmbroker::ChannelOptions options);

// Bandwidth alone. With `lands`, the receiver passes each message on to a channel in shared memory.
double bare_zeromq_tcp(Setup setup);
double shmbroker_transport(Setup setup, const std::string& transport, bool lands);

/// iceoryx's daemon, with pools for the sizes that are measured.
class Iceoryx {
 public:
  Iceoryx();
  Iceoryx(const Iceoryx&) = delete;
  Iceoryx& operator=(const Iceoryx&) = delete;
  ~Iceoryx();

  static double measure(Setup setup);

 private:
  std::filesystem::path config_;
  pid_t daemon_ = 0;
};

/// Prints what the daemon costs at rest, and how long opening a session and cleaning up after a death take.
void report_node();
/// Prints what a worker pool costs and saves. This process must have no other thread.
void report_workers(int rounds);

}  // namespace bench
