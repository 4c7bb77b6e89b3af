// A process's membership of a session: its mappings, its connection, and its ways to wake others.
//
// It counts references from the Session, each endpoint and each Message, and leaves when the last one goes.
// Leaving is unmapping: the control mapping holds the lock by which the daemon knows that the client lives.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>

#include <shmbroker/session.hpp>

#include "client/errors.hpp"
#include "client/links/zeromq.hpp"
#include "client/session/connection.hpp"
#include "os/mapping.hpp"
#include "proto/layout.hpp"

namespace shmbroker::detail {

class Client {
 public:
  /// The caller gets the one reference.
  Client(const proto::Join& request, const std::optional<std::string>& socket,
         std::optional<Timeout> timeout);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  void retain(std::uint64_t count) noexcept { references_.fetch_add(count, proto::relaxed); }
  void drop(std::uint64_t count) noexcept {
    if (references_.fetch_sub(count, std::memory_order_acq_rel) == count) delete this;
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
  [[nodiscard]] std::span<std::byte> segment() const { return segment_; }
  [[nodiscard]] const os::Fd& folder() const { return folder_; }
  [[nodiscard]] const os::Fd& doorbell() const { return doorbell_; }
  [[nodiscard]] const os::Fd& interrupt_fd() const { return interrupt_fd_; }
  [[nodiscard]] Connection& connection() { return connection_; }
  [[nodiscard]] ZmqContext& zeromq() { return zeromq_; }

  void commit(std::uint64_t offset, std::uint64_t size) const {
    segment_mapping_.commit(segment_fd_, offset, size);
  }
  /// Frees a ticket that this client holds, and wakes whoever waits for it.
  void release(proto::Handle handle) noexcept;

  void ring_doorbell() noexcept;
  /// After a write that may have made a lease idle, and a fence.
  void report_idle_memory() noexcept;
  /// `fifo` is the caller's cache of that endpoint's pipe.
  void wake(proto::EndpointId endpoint, proto::Bell bell, os::Fd& fifo) noexcept;

  [[nodiscard]] bool is_interrupted() const { return interrupted_.load(proto::relaxed); }
  void interrupt() noexcept;
  void resume() noexcept;

  /// Throws if the session was purged or overwritten.
  void check_fate() const;
  /// Also if the daemon is gone for good. One system call.
  void check_daemon() const;
  [[noreturn]] void throw_corrupt() const;

  [[nodiscard]] std::atomic<std::uint64_t>& counter(Counter which) {
    return counters_.at(static_cast<std::size_t>(which));
  }

 private:
  ~Client();

  // Members go in reverse order: the lock goes with the mapping before the socket's end prompts the daemon.
  Connection connection_;
  std::string name_;
  std::string subject_;
  std::optional<std::uint64_t> cap_;
  std::uint64_t reserve_;
  proto::Joined joined_;
  UnforkedFd segment_fd_;
  UnforkedFd doorbell_;
  UnforkedFd folder_;
  os::Fd interrupt_fd_;
  os::Mapping control_mapping_;
  os::Mapping segment_mapping_;
  ZmqContext zeromq_;
  proto::Control control_;
  std::span<std::byte> segment_;
  std::atomic<bool> interrupted_{false};
  alignas(64) std::atomic<std::uint64_t> references_{1};
  std::atomic<std::uint64_t> last_sleeper_woken_{0};
  std::atomic<std::uint64_t> last_pressure_reported_{0};
  std::array<std::atomic<std::uint64_t>, 3> counters_{};
};

}  // namespace shmbroker::detail
