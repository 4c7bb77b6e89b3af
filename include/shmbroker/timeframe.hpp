// Time frame building: each sender holds one part of every frame, and one builder gets all the parts of it.
// Link shmbroker::timeframe, or pkg-config shmbroker-timeframe. See docs/timeframe.md.
//
// An object belongs to one thread at a time, unless a call says otherwise. A call blocks only if it says that
// it waits. Failures throw shmbroker::Error: Errc::invalid_argument for an index, rank or place that the
// topology does not have, and Errc::closed after a move or a second run().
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

#include <shmbroker/error.hpp>
#include <shmbroker/export.hpp>
#include <shmbroker/message.hpp>
#include <shmbroker/result.hpp>

namespace shmbroker::timeframe {
namespace detail {
struct Settings;
}

enum class Role { sampler, sender, builder };

struct Place {
  Role role = Role::sampler;
  std::size_t index = 0;  ///< Among those of its role.
};

/// A topology file, which every process of a run reads. Thread-safe.
class SHMBROKER_API Topology {
 public:
  /// Throws Errc::invalid_argument, with the file, the key and the cause.
  [[nodiscard]] static Topology load(const std::string& path);

  /// Copies share the content. It has no move, so it is never empty.
  Topology(const Topology&) = default;
  Topology& operator=(const Topology&) = default;
  ~Topology() = default;

  [[nodiscard]] std::size_t count(Role role) const;
  /// How many processes it has. Ranks count the sampler, if there is one, then senders, then builders.
  [[nodiscard]] std::size_t ranks() const;
  [[nodiscard]] Place place_of(std::size_t rank) const;
  /// This process's place, by its rank under mpirun or srun; empty under neither.
  /// Throws Errc::conflict if the launcher has started another number of processes than ranks().
  [[nodiscard]] std::optional<Place> launched_place() const;
  /// The host of that process's address.
  [[nodiscard]] std::string host_of(Place place) const;

  /// Where builders put whole frames on their node.
  [[nodiscard]] std::string session() const;
  [[nodiscard]] std::optional<std::uint64_t> session_size() const;
  [[nodiscard]] std::string channel() const;
  /// The size of the parts that senders make up for a sampler's ids.
  [[nodiscard]] std::size_t part_size() const;

 private:
  friend detail::Settings;
  Topology() = default;
  std::shared_ptr<const detail::Settings> settings_;
};

/// Each is 0 in a role that does not count it.
enum class Count {
  parts_sent,         ///< Sender: handed to the transport.
  parts_overflowed,   ///< Sender: dropped because the buffer was full.
  parts_unrouted,     ///< Sender: dropped because no builder takes that frame.
  delays_capped,      ///< Sender: delays that were shortened to fit into half the frame time-out.
  transfer_time_us,   ///< Sender: the measured time for the size of the latest part.
  builders_up,        ///< Sender: how many take frames now.
  parts_received,     ///< Builder: taken into a frame.
  parts_late,         ///< Builder: of a frame that was over.
  parts_duplicate,    ///< Builder.
  parts_malformed,    ///< Builder: not of this topology, or too large. Others: any such message.
  copied_bytes,       ///< Builder: copied into shared memory.
  peak_bytes,         ///< Sender: in its buffer. Builder: in its frames in progress.
  frames_sent,        ///< Sampler: ids published.
  frames_built,       ///< Builder and sampler: whole, and handed to consumers.
  frames_incomplete,  ///< Builder and sampler: ended with parts missing, whether delivered or not.
  frames_dropped,     ///< Sampler: that no builder has reported. Builder: that it stopped without delivering.
  parts_undelivered,  ///< Sender: handed to the transport, and not known to have reached their builder.
};

/// One line for the operator's log, such as that a builder has gone silent. It may come from another thread,
/// and must not call the kit or throw.
using LogNotice = std::function<void(std::string_view)>;

/// The sending side of a readout node. It has one thread, which paces transfers and hears the builders.
class SHMBROKER_API PartSender {
 public:
  /// Does not wait for builders. It needs a daemon only on the transport shmem.
  PartSender(const Topology& topology, std::size_t index, LogNotice log = {});
  PartSender(PartSender&& other) noexcept;
  PartSender& operator=(PartSender&& other) noexcept;
  /// Closes, unless an exception unwinds.
  ~PartSender();

  /// Memory that suits the transport. Waits while it is in use. A message from any session or region can be
  /// sent as well.
  [[nodiscard]] Message allocate(std::size_t size);

  /// Buffers this sender's part of frame `id`, which may be multipart. Ids must rise, and may have gaps.
  /// With a full buffer it waits, or drops the part and returns false, as the topology says. If it throws,
  /// the part stays the caller's.
  bool send(std::uint64_t id, Message&& part);

  /// Waits until builders have all that is buffered, and tells them that this sender has ended. Parts that no
  /// builder takes within the frame time-out are dropped and counted.
  void close();
  /// Makes allocate, send and close throw Errc::interrupted, for good. Async-signal-safe.
  void interrupt() noexcept;
  [[nodiscard]] std::uint64_t counter(Count which) const;  ///< Thread-safe.

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Collects parts in the node's session, and sends each frame on the topology's channel. See Frame.
class SHMBROKER_API Builder {
 public:
  /// Waits for the daemon.
  Builder(const Topology& topology, std::size_t index, LogNotice log = {});
  Builder(Builder&& other) noexcept;
  Builder& operator=(Builder&& other) noexcept;
  ~Builder();

  /// Builds, and so waits, until every sender has closed and consumers have taken every frame, or until
  /// stop(). Once only.
  void run();
  /// Hands its share over to the other builders, finishes its frames, and ends run(). Async-signal-safe.
  void stop() noexcept;
  [[nodiscard]] std::uint64_t counter(Count which) const;  ///< Thread-safe.

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// A builder's message, as a consumer reads it. No call blocks or copies a payload.
class SHMBROKER_API Frame {
 public:
  /// Throws Errc::invalid_argument if no builder made it.
  explicit Frame(Message message);

  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  [[nodiscard]] std::size_t senders() const noexcept { return starts_.empty() ? 0 : starts_.size() - 1; }
  /// The senders whose part did not come.
  [[nodiscard]] std::vector<std::size_t> missing() const;
  /// The bytes of each piece of that sender's part: one, unless it was multipart or is missing.
  [[nodiscard]] std::span<const std::span<const std::byte>> part(std::size_t sender) const;
  /// To send it on. That is a move.
  [[nodiscard]] Message take() && noexcept {
    starts_.clear();
    return std::move(message_);
  }

 private:
  Message message_;
  std::uint64_t id_ = 0;
  std::vector<std::span<const std::byte>> pieces_;
  std::vector<std::size_t> starts_;
};

/// A distribution of microseconds, in bounded memory. Quantiles and bins are right to 1%.
class SHMBROKER_API Histogram {
 public:
  void add(std::uint64_t value);

  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }
  [[nodiscard]] std::uint64_t count_below(std::uint64_t value) const;
  /// `share` is from 0 to 1. With no values it is 0.
  [[nodiscard]] std::uint64_t quantile(double share) const;
  [[nodiscard]] double mean() const noexcept { return mean_; }
  /// The root mean square of the distances from the mean.
  [[nodiscard]] double rms() const;

 private:
  std::vector<std::uint64_t> buckets_;
  std::uint64_t count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

/// Publishes frame ids at a set rate, and learns from the builders what became of each.
class SHMBROKER_API Sampler {
 public:
  explicit Sampler(const Topology& topology, LogNotice log = {});
  Sampler(Sampler&& other) noexcept;
  Sampler& operator=(Sampler&& other) noexcept;
  ~Sampler();

  /// Waits for the senders and builders, publishes, and waits for the last reports. Once only.
  /// Throws Errc::unreachable if a sender, or every builder, stays away for the start time-out.
  void run();
  /// Publishes no more. Async-signal-safe.
  void stop() noexcept;
  [[nodiscard]] std::uint64_t counter(Count which) const;  ///< Thread-safe.

  /// From an id's publication to the report that its frame is built.
  [[nodiscard]] const Histogram& build_times() const;
  /// Between consecutive parts from one sender at one builder.
  [[nodiscard]] const Histogram& intervals() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// The sampler's ids, from when this connects.
class SHMBROKER_API IdReceiver {
 public:
  explicit IdReceiver(const Topology& topology);
  IdReceiver(IdReceiver&& other) noexcept;
  IdReceiver& operator=(IdReceiver&& other) noexcept;
  ~IdReceiver();

  /// Waits for an id, the end or the death of the sampler, or an interrupt.
  /// Throws Errc::conflict if the sampler has another topology.
  Result<std::uint64_t> receive();
  void interrupt() noexcept;  ///< For good. Async-signal-safe.

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace shmbroker::timeframe
