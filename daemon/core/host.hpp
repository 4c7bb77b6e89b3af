// All that the core needs of the operating system. io/ implements it with system calls, and tests with heap
// memory and a clock of their own. A call that creates something throws std::system_error if it cannot.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/extent_set.hpp"
#include "proto/layout.hpp"

namespace shmbroker::core {

using TimePoint = std::chrono::steady_clock::time_point;

constexpr std::uint64_t state_size = std::uint64_t{512} << 20U;
constexpr std::uint64_t fds_per_session = 5;  // and one for each segment and region

enum class Memory : std::uint8_t { payload, control, state };

/// The kernel objects of one session. They outlive this process until end() is called.
class SessionHost {
 public:
  virtual ~SessionHost() = default;

  [[nodiscard]] virtual std::uint64_t token() const = 0;
  [[nodiscard]] virtual proto::Control control() const = 0;
  /// state_size bytes that no client can reach.
  [[nodiscard]] virtual std::span<std::byte> state() const = 0;
  /// The kernel's, a multiple of proto::page_size. discard() frees only those that a range covers whole.
  [[nodiscard]] virtual std::uint64_t page_size() const = 0;
  /// Frees the pages of a range, which then reads as zero. For payload, its offset is a proto::Address.
  virtual void discard(Memory memory, Extent extent) = 0;

  /// A segment or a region. With `pooled`, of pages that are reserved in the hugetlb pool.
  virtual void create_memory(proto::MemoryId id, std::uint64_t size, bool pooled) = 0;
  [[nodiscard]] virtual bool has_memory(proto::MemoryId id) const = 0;
  /// Also frees its pages, whoever still maps it. Does nothing if there is none.
  virtual void remove_memory(proto::MemoryId id) = 0;

  /// The kernel's word: whether the lock that came with the client's membership still exists.
  [[nodiscard]] virtual bool is_alive(proto::ClientId client) const = 0;
  virtual void create_bell(proto::EndpointId endpoint) = 0;
  virtual void ring(proto::ClientId client, proto::EndpointId endpoint, proto::Bell bell) = 0;

  // These add descriptors to the reply that is being made.
  virtual void hand_out_membership(proto::ClientId client) = 0;
  virtual void hand_out_listener(proto::LinkId link) = 0;
  virtual void hand_out_view() = 0;
  virtual void hand_out_memory(proto::MemoryId id, bool writable) = 0;

  /// Tells clients, by the kernel's word, that no daemon will serve the session again.
  virtual void end() = 0;
};

enum class Severity : std::uint8_t { debug, info, warning, error };

/// Whom a line of the log is about.
struct Subject {
  std::optional<std::string> session{};
  std::optional<std::uint32_t> uid{};
  std::optional<std::uint32_t> pid{};
};

/// How the daemon is run. NodeSummary has the meanings.
struct Service {
  std::optional<std::string> manager{};
  std::optional<std::uint64_t> store_size{};
  std::optional<std::string> config_file{};
  std::optional<std::string> config_fault{};
};

class Host {
 public:
  virtual ~Host() = default;

  [[nodiscard]] virtual TimePoint now() const = 0;
  virtual std::unique_ptr<SessionHost> create_session() = 0;
  virtual void log(Severity severity, const std::string& line, const Subject& subject) = 0;
  [[nodiscard]] virtual Service service() const = 0;
};

}  // namespace shmbroker::core
