// A process's membership of a session: its mappings, its connection, and its ways to wake others.
//
// It counts references from the Session, each endpoint and each Message, and leaves when the last one goes.
// Leaving is unmapping: the control mapping holds the lock by which the daemon knows that the client lives.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <string>

#include <shmbroker/session.hpp>

#include "client/base/errors.hpp"
#include "client/base/interruption.hpp"
#include "client/base/options.hpp"
#include "client/base/zeromq.hpp"
#include "client/member/connection.hpp"
#include "client/member/memories.hpp"
#include "os/mapping.hpp"
#include "proto/crash_point.hpp"
#include "proto/transitions.hpp"

namespace shmbroker::detail {

class Client {
 public:
  /// What a higher layer keeps for as long as the client is a member. It is destroyed first.
  class Attachment {
   public:
    virtual ~Attachment() = default;
  };

  /// The caller gets the one reference.
  Client(const proto::Join& request, const Given<SessionOptions>& given);
  struct Drop {
    void operator()(Client* client) const noexcept { client->drop(1); }
  };
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  void retain(std::uint64_t count) noexcept { references_.fetch_add(count, proto::relaxed); }
  void drop(std::uint64_t count) noexcept {
    if (references_.fetch_sub(count, std::memory_order_acq_rel) == count) [[unlikely]]
      leave();
  }

  [[nodiscard]] proto::ClientId id() const { return joined_.client; }
  [[nodiscard]] std::uint64_t token() const { return joined_.session; }
  [[nodiscard]] std::uint64_t size() const { return joined_.size; }
  [[nodiscard]] std::optional<std::uint64_t> cap() const { return cap_; }
  [[nodiscard]] std::uint64_t reserve() const { return reserve_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& subject() const { return subject_; }
  [[nodiscard]] proto::Control control() const { return control_; }
  [[nodiscard]] std::uint32_t clock() const { return control_.header().clock.load(proto::relaxed); }
  [[nodiscard]] bool daemon_can(proto::Capability capability) const {
    return (control_.header().capabilities.load(proto::relaxed) & static_cast<std::uint32_t>(capability)) !=
           0;
  }
  /// Throws unless the daemon has Capability::runs.
  void require_runs(std::string_view subject, std::string_view feature) const {
    if (!daemon_can(proto::Capability::runs)) throw_old_daemon(subject, feature);
  }
  [[nodiscard]] proto::MemoryId segment() const { return joined_.segment; }
  /// Of its own, or of one that the session started with.
  [[nodiscard]] std::uint64_t segment_size(proto::MemoryId id) const {
    return joined_.segments[place_of(id)].size;
  }
  /// Whether a lease there has a memory of its own.
  [[nodiscard]] bool is_annex(proto::MemoryId id) const {
    return id >= proto::max_segments && id != segment();
  }
  [[nodiscard]] bool is_read_only() const { return memories_.access() == os::Access::read_only; }
  void require_writable(std::string_view verb) const;
  [[nodiscard]] Memories& memories() { return memories_; }
  void attach(std::unique_ptr<Attachment> attachment) { attachment_ = std::move(attachment); }
  [[nodiscard]] Attachment& attachment() const { return *attachment_; }
  [[nodiscard]] const os::Fd& folder() const { return folder_; }
  [[nodiscard]] const os::Fd& doorbell() const { return doorbell_; }
  [[nodiscard]] const Interruption& interruption() const { return interruption_; }
  [[nodiscard]] Connection& connection() { return connection_; }
  [[nodiscard]] ZmqContext& zeromq() { return zeromq_; }

  /// Whether the address space had room only for the front of the session.
  [[nodiscard]] bool is_partly_mapped() const { return mapped_size_ < segment_size(0); }
  /// For a range that a ticket names, in memory that is mapped.
  [[nodiscard]] std::byte* locate(std::uint64_t address, std::uint64_t size) const {
    std::byte* data = memories_.find(address, size);
    if (data == nullptr) [[unlikely]]
      throw_unmapped(address, size);
    return data;
  }
  /// Throws if the range lies in the part of the session that is not mapped.
  void require_in_reach(std::uint64_t address, std::uint64_t size) const;
  /// Waits for the daemon, unless it is mapped or has ended.
  void map_region(proto::MemoryId id) {
    if (!memories_.has(id, control_.memory(id).serial.load(proto::relaxed))) [[unlikely]]
      ask_for_region(id);
  }
  /// Maps every segment and region, and unmaps those that have ended.
  void map_all();
  /// Throws unless every client can read a wide message, and keeps it so.
  void allow_wide() const;
  /// For its creator: maps it, prepares it, and returns its size.
  std::uint64_t prepare_region(proto::MemoryId id, const ProgressNotice& on_progress);
  void commit(std::uint64_t address, std::uint64_t size);

  /// Lets go of a ticket that this client holds, and wakes whoever waits for what that frees.
  void release(proto::Handle handle) noexcept {
    proto::Ticket& ticket = control_.ticket(handle.ticket);
    if (proto::kind_of(ticket) != proto::Kind::slot) return release_any(handle);
    const proto::EndpointId lessee = ticket.endpoint.load(proto::relaxed);
    proto::Transition::release(ticket, handle.generation);
    proto::crash_point("release.freed");
    report_freed(lessee);
  }
  /// After slots of that endpoint's leases were made free, and a fence.
  void report_freed(proto::EndpointId lessee) noexcept {
    const proto::Control control = control_;
    if ((control.endpoint(lessee).memory_sleeper.load() | control.header().pressure.load()) == 0) [[likely]]
      return;
    wake_for_freed(lessee);
  }

  void ring_doorbell() noexcept;
  /// Has the daemon look at a record that this client has changed.
  void report(proto::Flagged table, std::uint32_t id) noexcept {
    control_.flag(table, id);
    ring_doorbell();
  }
  /// After a write that may have made a lease idle, and a fence.
  void report_idle_memory() noexcept;
  /// `fifo` is the caller's cache of that endpoint's pipe.
  void wake(proto::EndpointId endpoint, proto::Bell bell, os::Fd& fifo) noexcept;

  [[nodiscard]] bool is_interrupted() const { return interruption_.is_set(); }
  void interrupt() noexcept;
  void resume() noexcept { interruption_.clear(); }

  /// Throws if the session was purged or overwritten.
  void check_fate() const;
  /// Also if the daemon is gone for good. One system call.
  void check_daemon() const;
  [[noreturn]] void throw_corrupt() const;

  [[nodiscard]] std::atomic<std::uint64_t>& counter(Counter which) {
    return counters_.at(static_cast<std::size_t>(which));
  }

  void count_copy(std::uint64_t bytes) {
    counter(Counter::copies).fetch_add(1, proto::relaxed);
    counter(Counter::copied_bytes).fetch_add(bytes, proto::relaxed);
  }

 private:
  class Heir;

  ~Client();
  [[nodiscard]] std::size_t place_of(proto::MemoryId segment) const {
    return std::min<std::size_t>(segment, joined_.segments.size() - 1);
  }
  [[gnu::noinline]] void leave() noexcept {
    const os::Uncancellable whole;
    delete this;
  }
  [[noreturn]] void throw_unmapped(std::uint64_t address, std::uint64_t size) const;
  void map_segments(Response<proto::Joined>& response, os::Fit fit, const ProgressNotice& on_progress);
  void ask_for_region(proto::MemoryId id);
  void release_any(proto::Handle handle) noexcept;
  void hand_back_payload(const proto::Ticket& held) const noexcept;
  void wake_for_freed(proto::EndpointId lessee) noexcept;
  void wake_for_memory(proto::EndpointId endpoint) noexcept;

  // Members go in reverse order: the lock goes with the mapping before the socket's end prompts the daemon.
  Connection connection_;
  std::string name_;
  std::string subject_;
  std::optional<std::uint64_t> cap_;
  std::uint64_t reserve_;
  proto::Joined joined_;
  std::uint64_t mapped_size_ = 0;  // of the first segment
  std::deque<os::Fd> segment_fds_;
  os::Fd doorbell_;
  os::Fd folder_;
  Interruption interruption_;
  os::Mapping control_mapping_;
  Memories memories_;
  ZmqContext zeromq_;
  proto::Control control_;
  std::unique_ptr<Attachment> attachment_;

  alignas(64) std::atomic<std::uint64_t> references_{1};
  std::atomic<std::uint64_t> last_sleeper_woken_{0};
  std::atomic<std::uint64_t> last_pressure_reported_{0};
  std::array<std::atomic<std::uint64_t>, 5> counters_{};
};

}  // namespace shmbroker::detail
