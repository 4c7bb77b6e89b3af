#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <shmbroker/export.hpp>
#include <shmbroker/message.hpp>
#include <shmbroker/result.hpp>

namespace shmbroker {
namespace detail {
class RegionImpl;
}

/// What Region::message was given.
struct ReleasedBlock {
  std::size_t offset = 0;
  std::size_t size = 0;
  std::uint64_t hint = 0;
};

using ReleaseNotice = std::function<void(std::span<const ReleasedBlock>)>;

/// Shared memory that its creator lays out, for hardware to write to. It belongs to one thread at a time, and
/// may outlive its Session. The memory lasts for as long as any message refers to it.
class SHMBROKER_API Region {
 public:
  Region() noexcept = default;
  Region(Region&& other) noexcept;
  Region& operator=(Region&& other) noexcept;
  ~Region();

  /// It starts on a page, and on a multiple of 2 MiB if it is that large.
  [[nodiscard]] std::span<std::byte> bytes() const;

  /// A message of those bytes, which is sent and received like any other. Blocks may overlap. It waits for
  /// the daemon when more blocks are out than ever before. Throws Errc::invalid_argument for a range outside
  /// the region.
  [[nodiscard]] Message message(std::size_t offset, std::size_t size, std::uint64_t hint = 0);

  /// Runs the callback once, with every block whose last user is done or dead, and returns their count. Each
  /// block is reported once. The callback may call message(), but not poll() or close().
  std::size_t poll();
  /// Waits for a block first. Returns 0 after the time-out. Throws Errc::interrupted.
  std::size_t poll(Timeout timeout);

  /// A descriptor for poll or epoll. It is readable from the time that poll() may have a block to report
  /// until it has been called. Do not read or close it, and do not also put the region into a Poller.
  [[nodiscard]] int fd();

  /// Ends every wait of this object alone, and each later one, until resume(). A call that need not wait
  /// still succeeds. Any thread or signal handler may call these two, but not while the object is moved or
  /// closed.
  void interrupt() noexcept;
  void resume() noexcept;

  /// Whether an earlier creator had this region, whose bytes are as that one left them.
  [[nodiscard]] bool is_resumed() const;
  /// The blocks that poll() has yet to report, an earlier creator's included, in order of offset.
  [[nodiscard]] std::vector<ReleasedBlock> outstanding() const;

  /// Gives the region up without waiting. Blocks that are out stay valid, and are not reported.
  void close() noexcept;
  /// As close(), but a named region in a persistent session also ends with its last message.
  void remove() noexcept;

 private:
  friend class Poller;
  friend class Session;
  explicit Region(detail::RegionImpl* impl) noexcept : impl_(impl) {}

  detail::RegionImpl* impl_ = nullptr;
};

}  // namespace shmbroker
