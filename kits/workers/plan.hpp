// A job and its options, checked, and with the defaults filled in.
#pragma once

#include <chrono>

#include <shmbroker/workers.hpp>

namespace shmbroker::workers::detail {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

struct Plan {
  /// The sizes are those of the caller's header. Throws Errc::invalid_argument.
  Plan(const Job& given_job, std::size_t job_size, const Options& given, std::size_t options_size);

  [[nodiscard]] bool has_shared_reader() const { return !pick_input; }
  [[nodiscard]] bool has_shared_writer() const {
    return job.collect || (!output.empty() && !output_per_worker);
  }
  [[nodiscard]] bool is_sequenced() const { return events_per_file != 0 || job.key; }

  Job job;
  std::vector<std::string> inputs;
  std::size_t workers = 0;
  Strategy::ChunkSize chunk_size;  // empty for single events
  Strategy::PickInput pick_input;
  std::string output;
  bool ordered = false;
  std::size_t window = 0;
  bool output_per_worker = false;
  std::uint64_t events_per_file = 0;
  std::size_t finalise_at_once = 0;
  unsigned attempts = 0;
  std::string log_folder;
  bool progress = false;
  std::optional<std::uint64_t> session_size;
};

/// The text of the exception being handled.
std::string current_cause();
/// An Errc::system whose text ends in that of errno.
[[noreturn]] void fail_system(const std::string& what, std::string_view remedy = "");

}  // namespace shmbroker::workers::detail
