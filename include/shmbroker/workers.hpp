// Worker pools: initialise once, fork workers that share that memory, and give them events.
// Link shmbroker::workers, or pkg-config shmbroker-workers. See docs/workers.md.
//
// Event, Job, Options and Report only ever grow at the end. run() passes the sizes to the library.
#pragma once

#include <algorithm>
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

namespace shmbroker::workers {
namespace detail {
struct Plan;
}

/// Valid during the call that is given it.
struct Event {
  std::span<const std::byte> bytes{};  ///< Aligned to 16.
  std::size_t input = 0;               ///< Its place in Options::inputs.
  std::uint64_t index = 0;             ///< Within that input, from 0.
  unsigned failures = 0;               ///< How often it has crashed a worker or thrown before.

  [[nodiscard]] std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
};

/// Where a read function puts events. Its calls wait while the workers are behind.
class Events {
 public:
  /// Room for the next event, where workers will read it. It is valid until the next call.
  virtual std::span<std::byte> allocate(std::size_t size) = 0;
  /// The first `size` bytes of that room are an event.
  virtual void emit(std::size_t size) = 0;
  /// Events go out in groups. Call this before waiting long for more input.
  virtual void flush() = 0;

  void emit_copy(std::span<const std::byte> bytes) {
    std::ranges::copy(bytes, allocate(bytes.size()).begin());
    emit(bytes.size());
  }

 protected:
  ~Events() = default;
};

/// Emits the events of one input, the same each time. If it throws, the run fails.
using Read = std::function<void(const std::string& input, Events& events)>;

/// Each line of a file, without its LF or CRLF, and the first without a UTF-8 byte order mark.
SHMBROKER_API Read read_lines();
/// Each `size` bytes of a file. The last record may be shorter.
SHMBROKER_API Read read_records(std::size_t size);

/// What the user supplies. Only `process` is required.
struct Job {
  /// Once, in the caller's process, before any fork. It must leave no thread running. Each worker gets an
  /// offset of its own in the files that it leaves open, but for those that are only written at their end.
  std::function<void()> initialise{};
  /// For each event, in a worker. What it puts into `result`, which starts empty, goes to the output.
  std::function<void(const Event& event, std::string& result)> process{};
  /// In each worker, after the last event of the run. A worker runs no destructors, so this must flush.
  std::function<void(std::size_t worker)> finalise{};
  Read read{};  ///< Default: read_lines().
  /// In each worker and each replacement, before its first event. It may start threads.
  std::function<void(std::size_t worker)> start{};
  /// In a worker, after `process`. A new output file starts when the key changes. It implies `ordered`.
  std::function<std::uint64_t(const Event& event)> key{};
  /// In the caller's process, exactly once for each result, which is the `bytes` of its event.
  std::function<void(const Event& result)> collect{};
};

/// Who takes which events.
class SHMBROKER_API Strategy {
 public:
  /// Given how many events wait in the group at hand, how many of them a worker takes. At least 1 is taken.
  using ChunkSize = std::function<std::size_t(std::size_t waiting, std::size_t workers)>;
  /// Given the inputs that wait, by their places in Options::inputs, the one that this worker takes.
  using PickInput = std::function<std::size_t(std::span<const std::size_t> waiting, std::size_t worker)>;

  /// A shared reader, and one queue of single events.
  static Strategy single_events();
  /// A shared reader. A worker takes consecutive events; one that runs dry takes over what others have not
  /// begun.
  static Strategy chunks(std::size_t size);
  static Strategy chunks(ChunkSize size);
  /// Each worker reads whole inputs itself. By default they are given out in order.
  static Strategy whole_inputs(PickInput pick = {});

 private:
  friend detail::Plan;
  struct Rules;
  Strategy() noexcept = default;
  explicit Strategy(Rules rules);

  std::shared_ptr<const Rules> rules_;  // none for single events
};

struct Options {
  std::optional<std::vector<std::string>> inputs{};
  /// 0 runs all in this process, with no fork and no daemon. Default: the CPUs that this process may use.
  std::optional<std::size_t> workers{};
  std::optional<Strategy> strategy{};       ///< Default: single events.
  std::optional<std::string> output{};      ///< A file of the results, end to end. Default: none.
  std::optional<bool> ordered{};            ///< The shared writer keeps the order of the input.
  std::optional<std::size_t> window{};      ///< How many results may wait for an earlier one. Default: 4,096.
  std::optional<bool> output_per_worker{};  ///< Each worker writes files of its own.
  std::optional<std::uint64_t> events_per_file{};
  std::optional<std::size_t> finalise_at_once{};  ///< How many workers finalise at a time. Default: all.
  std::optional<unsigned> attempts{};             ///< Before an event is set aside. Default: 3.
  std::optional<std::string> log_folder{};        ///< For each worker's standard output and error.
  std::optional<bool> progress{};               ///< A bar on standard error. Default: if that is a terminal.
  std::optional<std::uint64_t> session_size{};  ///< Half of it is for events. Default: the user's quota.
};

struct SetAside {
  std::size_t input = 0;
  std::uint64_t index = 0;
  std::string cause{};  ///< Of its last failure.
};

/// A worker and its replacements. The bytes are the highest that were sampled.
struct WorkerReport {
  std::uint64_t events = 0;
  std::uint64_t crashes = 0;
  std::uint64_t shared_bytes = 0;
  std::uint64_t private_bytes = 0;
};

struct Report {
  /// 0: all is done. 1: the run failed. 3: all is done but the events set aside. 128 + N: signal N ended it.
  int exit_status = 0;
  std::string failure{};  ///< Why it failed or ended early.
  std::uint64_t events = 0;
  double seconds = 0;  ///< After initialisation.
  /// The highest sum of the proportional set sizes of all its processes, with their shared memory.
  std::uint64_t peak_pss_bytes = 0;
  std::vector<WorkerReport> workers{};
  std::vector<SetAside> set_aside{};
  std::vector<std::string> files{};  ///< That are whole, under their final names.
  std::string summary{};             ///< All of this as lines for people.
};

namespace detail {
SHMBROKER_API void run(const Job& job, std::size_t job_size, const Options& options, std::size_t options_size,
                       Report& report, std::size_t report_size);
}

/// Waits for the job to end, and returns in the caller's process only. The process must have no other thread.
/// It takes SIGINT, SIGTERM and SIGCHLD meanwhile, if it has workers.
///
/// It throws what `initialise` throws, and Error if it cannot begin: for bad options, an output that cannot
/// be made, other threads, or no daemon. Whatever fails later is in the report.
[[nodiscard]] inline Report run(const Job& job, const Options& options) {
  Report report;
  detail::run(job, sizeof job, options, sizeof options, report, sizeof report);
  return report;
}

}  // namespace shmbroker::workers
