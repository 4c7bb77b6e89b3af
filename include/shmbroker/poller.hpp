#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <shmbroker/export.hpp>
#include <shmbroker/receiver.hpp>
#include <shmbroker/region.hpp>
#include <shmbroker/result.hpp>
#include <shmbroker/sender.hpp>

namespace shmbroker {
namespace detail {
class PollerImpl;
}

/// Waits on many things at once, and names those that are ready by their tags. They stay ready until they are
/// served. Serve them with a time-out of zero, since another process may have taken the readiness away.
///
/// A Poller and its members belong to one thread at a time. A member may be moved, is in one Poller at most,
/// and leaves it when closed. add throws Errc::invalid_argument for one that is a member already.
class SHMBROKER_API Poller {
 public:
  Poller();
  Poller(Poller&& other) noexcept;
  Poller& operator=(Poller&& other) noexcept;
  ~Poller();

  void add(Receiver& receiver, std::uint64_t tag);  ///< Ready with a message, a mark or the end.
  void add(Sender& sender, std::uint64_t tag);      ///< Ready with room for a message.
  void add(Region& region, std::uint64_t tag);      ///< Ready with a block to report.
  /// Ready with one of `events` (POLLIN, POLLOUT), an error or a hang-up. Remove it before closing it.
  void add(int fd, short events, std::uint64_t tag);

  /// These ignore what is no member.
  void remove(Receiver& receiver) noexcept;
  void remove(Sender& sender) noexcept;
  void remove(Region& region) noexcept;
  void remove(int fd) noexcept;

  /// Waits for one, then fills the front of `tags` and returns the count. If more are ready than fit, they
  /// take turns. Status::interrupted comes from the session of any member, as does Errc::daemon_lost. A
  /// member that is interrupted by itself counts as ready.
  Result<std::size_t> wait(std::span<std::uint64_t> tags);
  Result<std::size_t> try_wait(std::span<std::uint64_t> tags, Timeout timeout);

  /// A descriptor for poll or epoll. It is readable from the time that a member may be ready until try_wait
  /// has returned Status::timeout. Do not read or close it.
  [[nodiscard]] int fd();

 private:
  detail::PollerImpl* impl_ = nullptr;
};

}  // namespace shmbroker
