#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <string>
#include <string_view>
#include <vector>

#include <shmbroker/export.hpp>
#include <shmbroker/message.hpp>
#include <shmbroker/options.hpp>
#include <shmbroker/receiver.hpp>
#include <shmbroker/region.hpp>
#include <shmbroker/result.hpp>
#include <shmbroker/sender.hpp>

namespace shmbroker {
namespace detail {
class OpenSession;
}

enum class Counter {
  daemon_requests,  ///< Control requests, lease requests and every other call for the daemon's attention.
  leases,           ///< Leases that the daemon granted.
  zeromq_handles,   ///< Messages whose handle came over a ZeroMQ socket.
  copies,           ///< Payloads, or parts of one, that the SDK had to copy for another transport or session.
  copied_bytes,
};

/// Membership of a session. Thread-safe. The process stays a client until this, and every Sender, Receiver,
/// Region and Message that came from it, is destroyed. In a forked child they are all inert: open a new
/// Session.
class SHMBROKER_API Session {
 public:
  /// Joins the session of that name, and creates it if there is none. Waits for the daemon. If a
  /// configuration gives network channels alone, that is left to the first call that needs shared memory.
  /// A name is 1 to 255 bytes of UTF-8, without control characters or '/'.
  /// Throws Errc::no_daemon after the time-out, Errc::conflict if an option differs from the session's,
  /// Errc::limit_exceeded past a quota, Errc::unavailable for memory that the machine cannot give, and
  /// Errc::not_found, Errc::permission_denied or Errc::version_mismatch.
  [[nodiscard]] static Session open(std::string_view name, const SessionOptions& options = {}) {
    return open(name, options, sizeof options);
  }

  Session() noexcept = default;
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// Opens an end of a channel, and creates the channel if there is none. Waits for the daemon.
  /// A name is 1 to 255 bytes of UTF-8, without control characters. Throws Errc::conflict if an option
  /// differs from the channel's, and Errc::limit_exceeded past a quota. On a network it throws Errc::in_use
  /// for an address that is taken, Errc::not_found if no configuration names the channel, and
  /// Errc::unavailable if the plugin is missing.
  [[nodiscard]] Sender sender(std::string_view channel, const ChannelOptions& options = {}) {
    return sender(channel, options, sizeof options);
  }
  [[nodiscard]] Receiver receiver(std::string_view channel, const ChannelOptions& options = {}) {
    return receiver(channel, options, sizeof options);
  }

  /// Creates a region of zeroes, or takes a named one up again. All of it counts against the quota. Waits for
  /// the daemon. Throws Errc::in_use if another creator has that name, and Errc::conflict if the size
  /// differs.
  [[nodiscard]] Region create_region(std::size_t size, ReleaseNotice callback,
                                     const RegionOptions& options = {}) {
    return create_region(size, std::move(callback), options, sizeof options);
  }

  /// The session's segments and regions, whoever has made them. It maps those that are new to this client and
  /// unmaps those that have ended, with the notices of SessionOptions. It waits for the daemon only if one is
  /// new, so call it often to follow them. A range keeps its bytes mapped, also after its region has ended.
  [[nodiscard]] std::vector<MemoryRange> memories() {
    std::vector<MemoryRange> all;
    each_memory([&](const MemoryRange& range) { all.push_back(range); });
    return all;
  }

  /// As Sender::allocate, which is faster because it serves one thread. Until the session is joined, it gives
  /// private memory.
  [[nodiscard]] Message allocate(std::size_t size);
  Result<Message> try_allocate(std::size_t size, Timeout timeout);
  [[nodiscard]] Message allocate(std::size_t size, std::align_val_t alignment);
  Result<Message> try_allocate(std::size_t size, std::align_val_t alignment, Timeout timeout);
  /// Why the last try_allocate of this Session timed out, with the figures and the remedy.
  [[nodiscard]] std::string explain_shortage() const;

  /// Ends every wait of this client, and fails every later allocate, send and receive, until resume().
  /// Async-signal-safe.
  void interrupt() noexcept;
  /// Undoes interrupt().
  void resume() noexcept;

  /// How many sockets the configuration gives that channel; 0 if it does not name it.
  [[nodiscard]] std::size_t sub_channels(std::string_view channel) const;

  /// A new descriptor, which keeps the session and its queued messages alive while any process has a copy of
  /// it, with or without a client. It is close-on-exec, counts as a client, and is the caller's to close.
  /// Waits for the daemon.
  [[nodiscard]] int anchor();

  [[nodiscard]] std::string name() const;
  /// The ceiling. It waits for the daemon if the session is not yet joined.
  [[nodiscard]] std::uint64_t size() const;
  /// A count for this client since open().
  [[nodiscard]] std::uint64_t counter(Counter which) const;

 private:
  static Session open(std::string_view name, const SessionOptions& options, std::size_t options_size);
  Sender sender(std::string_view channel, const ChannelOptions& options, std::size_t options_size);
  Receiver receiver(std::string_view channel, const ChannelOptions& options, std::size_t options_size);
  Region create_region(std::size_t size, ReleaseNotice callback, const RegionOptions& options,
                       std::size_t options_size);
  void each_memory(const MemoryNotice& visit);

  detail::OpenSession* impl_ = nullptr;
};

}  // namespace shmbroker
