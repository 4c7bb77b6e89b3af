// Option structs only ever grow at the end. Inline wrappers pass their size to the library, so that a program
// built against an older header keeps working.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <shmbroker/result.hpp>

namespace shmbroker {

enum class Pattern {
  queue,      ///< Each message goes to one receiver.
  broadcast,  ///< Every receiver reads the same buffer.
  request,    ///< Each request goes to one receiver, which replies.
};

/// How handles go from a sender to a receiver. The payload never moves.
enum class Link {
  zeromq,  ///< Over a ZeroMQ IPC socket to a receiver that sleeps. One that is awake reads the ring.
  ring,    ///< Through a ring in shared memory alone. A receiver wakes sooner, and needs no thread of libzmq.
};

/// Which handles a receiver on Link::zeromq gets over its socket.
enum class Framing {
  to_wake,       ///< Those that end its sleep.
  every_handle,  ///< All of them, once it is connected. That is about ten times slower.
};

/// How a channel travels. A configuration chooses it; see docs/transports.md.
enum class Transport {
  shmem,
  zeromq,
  nanomsg,  ///< A plugin, on nng.
  ofi,      ///< A plugin, on libfabric.
};

enum class Wait {
  spin,      ///< Never sleeps: the lowest latency, for the price of a core.
  block,     ///< Sleeps at once.
  adaptive,  ///< Spins for some microseconds while that pays, then sleeps.
};

/// Pages of 2 MiB.
enum class HugePages {
  none,
  any,          ///< From the pool if it has enough, else transparent.
  pool,         ///< From the kernel's hugetlb pool.
  transparent,  ///< Made of ordinary pages. Needs Linux 6.1.
};

/// A segment or a region, where this process has mapped it.
struct MemoryRange {
  std::span<const std::byte> bytes{};
  bool is_writable = false;
  bool is_region = false;
  std::string name{};        ///< Of one that has a name.
  std::uint64_t serial = 0;  ///< No other memory of the session has had it.
  std::uint64_t tag = 0;     ///< These two are RegionOptions'.
  std::uint64_t flags = 0;
  std::shared_ptr<const void> mapping{};  ///< From Session::memories: the bytes stay mapped while it lives.
};

/// It runs inside a call of the SDK, on that call's thread, and must not call the SDK.
using MemoryNotice = std::function<void(const MemoryRange&)>;
using ProgressNotice = std::function<void(std::uint64_t done_bytes, std::uint64_t total_bytes)>;
/// One line for the operator. It may come from a thread of the SDK, and must not call the SDK or throw.
using LogHandler = std::function<void(std::string_view line)>;

/// An option that is left out takes the existing channel's value, or else the configuration's, or else the
/// default. `pattern`, `link`, `capacity`, `senders`, `redeliver`, `type` and `retain` describe the channel,
/// and one that differs from the existing channel is an error. The others belong to each endpoint.
struct ChannelOptions {
  std::optional<Pattern> pattern{};       ///< Default: queue.
  std::optional<Link> link{};             ///< Default: zeromq.
  std::optional<std::size_t> capacity{};  ///< Messages queued per sender and receiver. Default: 1024.
  std::optional<Wait> wait{};             ///< Default: adaptive.
  /// How many senders must have come and gone before the stream can end. Default: 1.
  /// The first endpoint that gives a value sets it.
  std::optional<std::size_t> senders{};
  /// How often a message is delivered again when its receiver dies holding it. Default: 0, it is lost.
  /// The first endpoint that gives a value sets it. Above 0, received messages are read-only. Queues only.
  std::optional<std::size_t> redeliver{};
  /// For a receiver of a broadcast: it never holds a sender back, and misses the oldest messages instead.
  std::optional<bool> lossy{};
  /// How many of a sender's messages wait for a lossy receiver or a tap. Default: 16, or on a broadcast the
  /// capacity if that is less.
  std::optional<std::size_t> backlog{};
  /// A receiver that only looks, on a channel of any pattern: it takes no message from the others, and
  /// senders do not count it. It is lossy unless `lossy` is false. docs/runs.md says when a sender copies for
  /// it.
  std::optional<bool> tap{};
  /// What the messages hold; Producer and Consumer fill it in. The first endpoint that gives a value sets it.
  std::optional<std::string> type{};
  std::optional<std::size_t> segment{};  ///< Where this sender allocates. Default: where its client does.
  /// One of the channel's configured sockets, from 0. Default: all of them, as one.
  std::optional<std::size_t> sub_channel{};
  /// A receiver copies what comes from a network at an address that is no multiple of this.
  std::optional<std::size_t> alignment{};
  /// For a receiver of a queue: when it has nothing, it takes what waits for other receivers that balance,
  /// and they take what waits for it. Default: true, unless `framing` is every_handle.
  std::optional<bool> balance{};
  alignas(8) std::optional<Framing> framing{};  ///< For a receiver. Default: to_wake.
  /// For a receiver: it gets Status::mark between the messages from before a mark and those from after it.
  std::optional<bool> marks{};
  /// For a tap: it waits for a channel that does not exist yet. Default: opening throws Errc::not_found.
  std::optional<bool> await_channel{};
  /// A broadcast keeps its last so many messages, up to 1024, and each new receiver gets those first.
  /// The first endpoint that gives a value sets it. Default: 0.
  std::optional<std::size_t> retain{};
  /// For every endpoint of a queue: a receiver takes the message that was sent first, of all that wait for it
  /// or for those that it balances with. Each send reads the clock, and each receive looks at every link.
  std::optional<bool> in_order{};
  /// For a tap: it gets one of so many messages of each sender. Default: 1.
  std::optional<std::size_t> every{};
  /// This end's share of each of its links. A link between two ends that give it has room for the sum, in
  /// place of `capacity`. A sender with no receiver has room for its own share.
  std::optional<std::size_t> buffer{};
  /// What is still queued when the channel's last sender and receiver have left is discarded, and counted.
  /// It holds once any endpoint has asked for it.
  std::optional<bool> transient{};
  /// What shmctl shows beside the channel's name. The first endpoint that gives a value sets it.
  std::optional<std::string> label{};
};

/// `size`, `users`, `group`, `prefault`, `lock`, `huge_pages` and `numa_nodes` describe the session: they
/// take effect when it is created, and must match afterwards. The others describe this client.
struct SessionOptions {
  std::optional<std::uint64_t> size{};  ///< A ceiling: only memory in use is committed. Default: the quota.
  std::optional<std::vector<std::string>> users{};  ///< Other users who may join, by name or number.
  std::optional<std::string> group{};               ///< A group whose members may join.
  std::optional<std::string> owner{};               ///< Joins this user's session instead of one's own.
  std::optional<std::string> client_name{};         ///< For shmctl and the log. Default: the program's name.
  std::optional<std::uint64_t> cap{};        ///< The most memory that this client's allocations may occupy.
  std::optional<std::uint64_t> reserve{};    ///< Memory that is set aside for this client's allocations.
  std::optional<std::string> socket{};       ///< Default: $SHMBROKER_SOCKET, else /run/shmbroker/control.
  std::optional<Timeout> connect_timeout{};  ///< How long open() waits for a daemon. Default: 5 s.
  std::optional<bool> prefault{};            ///< Commits all of `size` once, and keeps it.
  std::optional<bool> lock{};                ///< Each client keeps it out of swap. Implies `prefault`.
  std::optional<HugePages> huge_pages{};     ///< Implies `prefault`.
  /// One segment on each of these NUMA nodes, with equal shares of `size`. Default: one segment, anywhere.
  std::optional<std::vector<std::uint32_t>> numa_nodes{};
  /// Where this client allocates, from 0. Default: on the NUMA node where it runs, else in the first.
  std::optional<std::size_t> segment{};
  /// Maps payloads so that a write faults. The client can receive, share and forward, but not allocate.
  std::optional<bool> read_only{};
  /// Told of each range once, before the first message in it. If it throws, the call fails and maps nothing.
  std::optional<MemoryNotice> on_map{};
  std::optional<MemoryNotice> on_unmap{};  ///< Told of each range before it is unmapped. It must not throw.
  std::optional<ProgressNotice> on_progress{};  ///< Told how far it is, if this call prepares the memory.
  std::optional<std::string>
      mq_config{};  ///< A JSON file of devices and their channels. Default: $SHMBROKER_MQ_CONFIG.
  std::optional<std::string>
      id{};  ///< Which of those devices this is. Default: $SHMBROKER_ID, else the only one.
  /// Channels as "name=data,type=push,...", in place of the file's. Default: $SHMBROKER_CHANNEL_CONFIG.
  std::optional<std::vector<std::string>> channel_config{};
  /// For channels that name none. Default: $SHMBROKER_TRANSPORT, else the device's, else shmem.
  std::optional<Transport> transport{};
  /// Gets warnings about the configuration, and the lines of `rateLogging`. Default: standard error.
  std::optional<LogHandler> on_log{};
  /// This client allocates in the segment of that name, and adds it to the session if it is not there. `size`
  /// and one of `numa_nodes` then describe that segment, and no option of the memory has to match.
  std::optional<std::string> segment_name{};
};

/// When a named region is taken up again, an option that is left out takes the region's value.
struct RegionOptions {
  /// While the region exists, a creator that gives the same name takes it up again. In a persistent session
  /// it exists until Region::remove().
  std::optional<std::string> name{};
  std::optional<bool> prefault{};         ///< Commits every page now, not at its first use.
  std::optional<bool> lock{};             ///< The creator keeps it out of swap. Implies `prefault`.
  std::optional<HugePages> huge_pages{};  ///< Implies `prefault`.
  std::optional<std::uint32_t> numa_node{};
  std::optional<ProgressNotice> on_progress{};  ///< Told how far it is, if this call prepares the memory.
  /// A named region stays with no creator until Region::remove() or the end of its session.
  std::optional<bool> keep{};
  std::optional<std::uint64_t> tag{};  ///< These two mean nothing to the SDK. Every client sees them.
  std::optional<std::uint64_t> flags{};
};

struct NodeOptions {
  std::optional<std::string> socket{};       ///< Default: $SHMBROKER_SOCKET, else /run/shmbroker/control.
  std::optional<Timeout> connect_timeout{};  ///< How long connect() waits for a daemon. Default: 5 s.
};

}  // namespace shmbroker
