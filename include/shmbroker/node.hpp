// Inspection and administration. The structs only ever grow at the end: the library lends each one to inline
// code that copies the part it knows.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <shmbroker/export.hpp>
#include <shmbroker/options.hpp>

namespace shmbroker {

struct ClientInfo {
  std::uint32_t id = 0;   ///< Unique in the session.
  std::uint32_t pid = 0;  ///< As the daemon sees it; 0 if it cannot.
  std::uint32_t uid = 0;
  std::string name{};
  std::uint64_t held_messages = 0;
  std::uint64_t held_bytes = 0;
  std::chrono::seconds oldest_held{};  ///< For how long it has held its oldest message, within a second.
  std::uint64_t leased_bytes = 0;      ///< What counts against its cap.
  std::optional<std::uint64_t> cap_bytes{};
  std::uint64_t reserve_bytes = 0;
  /// The whole buffers that its messages keep in use, each once. A small slice may keep a large buffer.
  std::uint64_t kept_bytes = 0;
  std::uint64_t kept_shared_bytes = 0;  ///< Of those, the buffers that are shared.
  bool is_stopped = false;              ///< By a signal or a debugger, as far as this process can see.
};

/// The time from send to receive, within about a fifth. A sample counts half after each 5 seconds.
struct Latency {
  std::chrono::duration<double, std::micro> p50{};
  std::chrono::duration<double, std::micro> p99{};
};

struct ChannelInfo {
  std::string name{};
  Pattern pattern = Pattern::queue;
  Link link = Link::zeromq;
  std::uint64_t capacity = 0;
  std::uint64_t senders = 0;
  std::uint64_t receivers = 0;
  std::uint64_t queued_messages = 0;
  std::uint64_t queued_bytes = 0;
  std::uint64_t lost_messages = 0;  ///< That a receiver held when it died, and that were not redelivered.
  std::uint64_t redelivered_messages = 0;
  std::uint64_t sent_messages = 0;  ///< These four count from the channel's creation.
  std::uint64_t sent_bytes = 0;
  std::uint64_t received_messages = 0;  ///< One that is redelivered counts as not received until it is again.
  std::uint64_t received_bytes = 0;
  std::optional<std::string> type{};
  /// Dropped by design: a broadcast with no receiver, what a receiver of one missed or left behind, and a
  /// request whose requester had given up.
  std::uint64_t discarded_messages = 0;
  /// As sent_messages, but a broadcast counts once for each receiver. At rest, this is received_messages +
  /// queued_messages + discarded_messages.
  std::uint64_t addressed_messages = 0;
  std::optional<Latency> latency{};  ///< Empty with no sample.
  /// The age of the oldest message that waits for a lossless receiver, or 0. It may be up to 2 s too low.
  std::chrono::duration<double> oldest_queued{};
  bool is_stalled = false;  ///< A message has waited for 2 s, in which its receiver has taken none.
  std::uint64_t taps = 0;   ///< Of the receivers.
  std::uint64_t retain = 0;
  std::uint64_t retained_messages = 0;
  std::uint64_t retained_bytes = 0;
  std::uint64_t expected_senders = 1;        ///< ChannelOptions::senders.
  std::optional<std::uint64_t> last_mark{};  ///< The latest that every sender has set.
  std::optional<std::string> label{};
};

/// A Sender or a Receiver.
struct EndpointInfo {
  std::uint32_t id = 0;      ///< Unique in the session.
  std::uint32_t client = 0;  ///< ClientInfo::id
  std::string channel{};
  bool is_sender = false;
  std::uint64_t messages = 0;  ///< That it has sent or received.
  std::uint64_t bytes = 0;
  std::uint64_t queued_messages = 0;  ///< From it or for it.
  bool is_lossy = false;
  alignas(8) bool is_tap = false;
  std::optional<std::uint64_t> owed_mark{};  ///< Another sender has set it, and it waits for this one.
};

/// A segment or a region, and what was obtained for it.
struct MemoryInfo {
  bool is_region = false;
  std::string name{};  ///< Of one that has a name.
  std::uint64_t size_bytes = 0;
  std::uint64_t used_bytes = 0;  ///< In buffers that are held or queued.
  std::uint64_t buffers = 0;
  std::optional<std::uint32_t> creator{};  ///< Of a region, while it has one: ClientInfo::id.
  bool is_prepared = false;                ///< Until then, the rest is only what was asked for.
  bool is_prefaulted = false;
  bool is_locked = false;
  HugePages huge_pages = HugePages::none;  ///< Never `any`.
  std::optional<std::uint32_t> numa_node{};
};

enum class WaitReason { message, room, receivers, drain, memory, cap, quota, reply, blocks };

/// A call that is waiting.
struct WaiterInfo {
  std::uint32_t client = 0;  ///< ClientInfo::id
  std::string channel{};     ///< Empty for Session::allocate.
  WaitReason reason = WaitReason::message;
  std::uint64_t bytes = 0;  ///< What it wants to allocate.
  std::chrono::seconds duration{};
};

struct SessionSummary {
  std::string name{};
  std::uint32_t uid = 0;
  bool is_persistent = false;
  std::uint64_t size_bytes = 0;
  std::uint64_t used_bytes = 0;       ///< In messages that are held or queued. A shared buffer counts once.
  std::uint64_t live_messages = 0;    ///< Held or queued.
  std::uint64_t committed_bytes = 0;  ///< What counts against the quota.
  std::uint64_t free_bytes = 0;       ///< What other allocations could have now; idle leases count as free.
  std::uint64_t largest_free_bytes = 0;
  std::uint64_t lost_messages = 0;  ///< Of all its channels, past ones included.
  std::uint64_t client_count = 0;
  std::uint64_t discarded_messages = 0;  ///< Of all its channels, past ones included.
};

/// A look at a running session. It stops nobody, so its counts are exact only while the session is at rest.
struct SessionInfo : SessionSummary {
  std::vector<ClientInfo> clients{};
  std::vector<ChannelInfo> channels{};
  std::vector<WaiterInfo> waiters{};
  std::vector<EndpointInfo> endpoints{};
  std::vector<MemoryInfo> segments{};
  std::vector<MemoryInfo> regions{};
};

/// One limit of the configuration, and how much of it is used.
struct QuotaInfo {
  std::optional<std::uint32_t> uid{};  ///< Empty for the node as a whole.
  std::string resource{};              ///< A key of `limits`, such as "bytes".
  std::uint64_t used = 0;
  std::uint64_t limit = 0;
  bool is_individual = false;  ///< The user has an entry in `users`, which overrides `limits`.
};

struct NodeSummary {
  std::string version{};     ///< The daemon's.
  bool keeps_state = false;  ///< A service manager gets the sessions, and has not said that it keeps none.
  std::optional<std::string> manager{};  ///< "system" or "user", if a service manager runs the daemon.
  std::optional<std::uint64_t> store_capacity{};  ///< How many descriptors that manager keeps, if it says.
  std::optional<std::string> config_file{};       ///< As it was given to the daemon.
  std::optional<std::string> config_fault{};      ///< Why the file was refused, while earlier limits apply.
};

struct NodeInfo : NodeSummary {
  std::vector<QuotaInfo>
      quotas{};  ///< The node's and the caller's; for root or the daemon's user, everyone's.
};

struct PurgeOptions {
  std::optional<bool> force{};         ///< Also a session in use. Its clients get Errc::purged.
  std::optional<bool> dry_run{};       ///< Makes every check and removes nothing.
  std::optional<std::string> owner{};  ///< Default: the caller.
  /// Removes only the messages that this channel retains. The session and its clients go on.
  std::optional<std::string> retained{};
};

namespace detail {
class Connection;

class SHMBROKER_API InfoSink {
 public:
  virtual ~InfoSink() = default;
  virtual void add(const SessionSummary& session) = 0;
  virtual void add(const ClientInfo& client) = 0;
  virtual void add(const ChannelInfo& channel) = 0;
  virtual void add(const WaiterInfo& waiter) = 0;
  virtual void add(const EndpointInfo& endpoint) = 0;
  virtual void add(const NodeSummary& node) = 0;
  virtual void add(const QuotaInfo& quota) = 0;
  virtual void add(const MemoryInfo& memory) = 0;
};
}  // namespace detail

/// A connection to the daemon that joins no session. Thread-safe; every call waits for the daemon.
/// Root and the daemon's own user see every session, and others those that they may join.
class SHMBROKER_API Node {
 public:
  /// Throws Errc::no_daemon, Errc::permission_denied and Errc::version_mismatch.
  [[nodiscard]] static Node connect(const NodeOptions& options = {}) {
    return connect(options, sizeof options);
  }

  Node() noexcept = default;
  Node(Node&& other) noexcept;
  Node& operator=(Node&& other) noexcept;
  ~Node();

  /// The daemon, and the quotas.
  [[nodiscard]] NodeInfo info() {
    Collector collector;
    inspect_node(collector);
    return std::move(collector.node);
  }

  /// In order of uid and name.
  [[nodiscard]] std::vector<SessionInfo> sessions() {
    Collector collector;
    inspect_all(collector);
    return std::move(collector.sessions);
  }

  /// Without `owner`: the caller's session of that name, or else the only one that the caller can see.
  /// Throws Errc::not_found.
  [[nodiscard]] SessionInfo session(std::string_view name, const std::optional<std::string>& owner = {}) {
    Collector collector;
    inspect(name, owner, collector);
    return std::move(collector.sessions.front());
  }

  /// Makes a persistent session, which lasts with no client until it is purged. An existing session with
  /// matching options becomes persistent. Reads the options that describe a session, and
  /// `on_progress`. It prepares the memory first, so a failure or a kill leaves no new session.
  /// Throws Errc::conflict, Errc::limit_exceeded and Errc::unavailable, as Session::open does.
  void create(std::string_view name, const SessionOptions& options = {}) {
    create(name, options, sizeof options);
  }

  /// Removes a session and all that is queued in it. Throws Errc::in_use if it has clients,
  /// Errc::not_found, and Errc::permission_denied to a user who is only its guest.
  void purge(std::string_view name, const PurgeOptions& options = {}) {
    purge(name, options, sizeof options);
  }

 private:
  struct Collector final : detail::InfoSink {
    std::vector<SessionInfo> sessions;
    NodeInfo node;
    void add(const SessionSummary& session) override { sessions.push_back({session}); }
    void add(const ClientInfo& client) override { sessions.back().clients.push_back(client); }
    void add(const ChannelInfo& channel) override { sessions.back().channels.push_back(channel); }
    void add(const WaiterInfo& waiter) override { sessions.back().waiters.push_back(waiter); }
    void add(const EndpointInfo& endpoint) override { sessions.back().endpoints.push_back(endpoint); }
    void add(const NodeSummary& summary) override { node = {summary}; }
    void add(const QuotaInfo& quota) override { node.quotas.push_back(quota); }
    void add(const MemoryInfo& memory) override {
      (memory.is_region ? sessions.back().regions : sessions.back().segments).push_back(memory);
    }
  };

  static Node connect(const NodeOptions& options, std::size_t options_size);
  void inspect_node(detail::InfoSink& sink);
  void inspect_all(detail::InfoSink& sink);
  void inspect(std::string_view name, const std::optional<std::string>& owner, detail::InfoSink& sink);
  void create(std::string_view name, const SessionOptions& options, std::size_t options_size);
  void purge(std::string_view name, const PurgeOptions& options, std::size_t options_size);

  detail::Connection* impl_ = nullptr;
};

}  // namespace shmbroker
