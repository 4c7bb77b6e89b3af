#pragma once

#include <filesystem>

#include <shmbroker/options.hpp>

#include "harness/suite.hpp"

namespace bench {

// The floors.
/// One cache line each way.
Driver cache_line();
/// The same, with a sleep on a futex for every number.
Driver futex();
/// The least that a queue between two cores can do: 64-byte slots, no ownership, no recovery.
Driver bare_ring();
/// PUSH and PULL over IPC, carrying 32 bytes.
Driver bare_zeromq();
Driver bare_zeromq_tcp();

// The peers. Each is empty if it is not installed. A receiver spins, or else sleeps until it is notified.
Driver iceoryx(bool spins);
std::shared_ptr<void> start_iceoryx_daemon();
Driver iceoryx2(const std::filesystem::path& peers, bool spins);
Driver aeron(const std::filesystem::path& peers);

// Ours. The channel's capacity is the Setup's depth.
Driver one_by_one(const shmbroker::ChannelOptions& options, std::size_t idle_senders = 0);
/// The receiver also has a tap, which is frozen, or else looks at one message in `every`.
Driver tapped(const shmbroker::ChannelOptions& options, std::optional<std::size_t> every);
Driver in_batches(const shmbroker::ChannelOptions& options);
/// Frames of 64 parts, which count as one message each. With `splits`, the receiver takes them apart.
Driver in_frames(const shmbroker::ChannelOptions& options, bool splits);
/// For three sides. The third forwards, and shares a core with the second if there are only two.
Driver forwarded(const shmbroker::ChannelOptions& options);
/// As many blocks as the depth go round. Its latency is half the time from a lone send to the callback.
Driver region_blocks(const shmbroker::ChannelOptions& options);
/// To lossless receivers.
Driver broadcast(shmbroker::ChannelOptions options, std::size_t receivers);
/// Over the loopback. With `lands`, the receiver passes each message on to a channel in shared memory.
Driver over_tcp(const std::string& transport, bool lands);

/// Sizes from 64 B to the Setup's, even in their logarithm. The receiver keeps some, and releases them at
/// random.
Driver random_sizes(const shmbroker::ChannelOptions& options);
/// One side fills every byte, and the other checks every byte: of messages, or each of its private memory.
Driver every_byte(bool is_private);
/// Side 0 prepares a session of the Setup's size. Side 1 attaches to it, and touches every 4 KiB.
Driver attach(shmbroker::HugePages pages);

/// The ring buffer study: side 0 broadcasts `frames` to two consumers. With no `wait`, the ring is a bare one
/// under a POSIX mutex and condition variables.
Case ring_study(std::optional<shmbroker::Wait> wait, bool batches, std::size_t slots, std::size_t frames);

/// How near workers of different speeds come to sharing a queue perfectly.
Suite uneven_suite();
/// Committed memory against the promised bound.
Suite footprint_suite();
/// Whether a job ten times as large costs ten times as much.
Suite scale_suite();
/// How near a recorder comes to the disk.
Suite record_suite();
/// What a worker pool costs and saves.
Suite workers_suite();
/// What the daemon costs at rest, and how long opening a session and cleaning up after a death take.
Suite daemon_suite();

}  // namespace bench
