#include "workers/plan.hpp"

#include <sched.h>
#include <unistd.h>

#include <filesystem>

#include <shmbroker/text.hpp>

#include "workers/output_files.hpp"

namespace shmbroker::workers {

struct Strategy::Rules {
  ChunkSize chunk_size{};
  PickInput pick_input{};
};

namespace detail {
namespace {

constexpr std::size_t most_workers = 4000;

void require(bool holds, const std::string& text) {
  if (!holds) throw Error(Errc::invalid_argument, text);
}

/// Empty if the caller's header did not have that field.
template <class Struct, class Field>
Field field_of(const Struct& given, std::size_t size, Field Struct::*field) {
  const auto* end = reinterpret_cast<const std::byte*>(&(given.*field) + 1);
  return end <= reinterpret_cast<const std::byte*>(&given) + size ? given.*field : Field();
}

std::size_t usable_cpus() {
  cpu_set_t cpus;
  return ::sched_getaffinity(0, sizeof cpus, &cpus) == 0
             ? static_cast<std::size_t>(CPU_COUNT(&cpus))
             : static_cast<std::size_t>(::sysconf(_SC_NPROCESSORS_ONLN));
}

void check_output(const Plan& plan) {
  namespace fs = std::filesystem;
  const std::string subject = "the output " + quote(plan.output);
  std::error_code ignored;
  const fs::path path = plan.output;
  require(path.has_filename() && (!fs::exists(path, ignored) || fs::is_regular_file(path, ignored)),
          subject + " is not a regular file; name one, or take the results in `collect`");
  for (const std::string& input : plan.inputs)
    require(!OutputFiles::may_replace(plan, input),
            subject + " would replace the input " + quote(input) + "; choose another name");
  if (::access(((path.has_parent_path() ? path.parent_path() : ".") / ".").c_str(), W_OK) != 0)
    fail_system("cannot write " + subject, "make its folder, or choose another");
}

}  // namespace

Plan::Plan(const Job& given_job, std::size_t job_size, const Options& given, std::size_t options_size) {
  const auto function = [&](auto field) { return field_of(given_job, job_size, field); };
  const auto option = [&](auto field) { return field_of(given, options_size, field); };
  job = {function(&Job::initialise), function(&Job::process), function(&Job::finalise), function(&Job::read),
         function(&Job::start),      function(&Job::key),     function(&Job::collect)};
  if (!job.read) job.read = read_lines();
  inputs = option(&Options::inputs).value_or(std::vector<std::string>());
  workers = option(&Options::workers).value_or(std::min(usable_cpus(), most_workers));
  const Strategy strategy = option(&Options::strategy).value_or(Strategy::single_events());
  if (strategy.rules_) {
    chunk_size = strategy.rules_->chunk_size;
    pick_input = strategy.rules_->pick_input;
  }
  output = option(&Options::output).value_or("");
  output_per_worker = option(&Options::output_per_worker).value_or(false);
  ordered = option(&Options::ordered).value_or(job.key && !output_per_worker) && has_shared_writer();
  window = option(&Options::window).value_or(4096);
  events_per_file = option(&Options::events_per_file).value_or(0);
  finalise_at_once = option(&Options::finalise_at_once).value_or(most_workers);
  attempts = option(&Options::attempts).value_or(3);
  log_folder = option(&Options::log_folder).value_or("");
  progress = option(&Options::progress).value_or(::isatty(STDERR_FILENO) != 0);
  session_size = option(&Options::session_size);

  require(static_cast<bool>(job.process), "the job has no `process` function; give it one");
  require(option(&Options::inputs).has_value(), "the option `inputs` is missing; name the files to read");
  require(workers <= most_workers, "`workers` is " + std::to_string(workers) + "; give up to 4000");
  require(window != 0, "`window` is 0; give 1 or more");
  require(finalise_at_once != 0, "`finalise_at_once` is 0; give 1 or more");
  require(attempts >= 1 && attempts <= 255, "`attempts` is " + std::to_string(attempts) + "; give 1 to 255");
  require(option(&Options::events_per_file).value_or(1) != 0, "`events_per_file` is 0; give 1 or more");
  require(!output.empty() || !(output_per_worker || is_sequenced() || option(&Options::output)),
          "there is no name for the output files; give one as `output`");
  require(!output_per_worker || (!job.collect && !option(&Options::ordered).value_or(false)),
          "`ordered` and `collect` need the shared writer; leave them or `output_per_worker` out");
  require(!job.key || output_per_worker || ordered,
          "without order, each change of key would scatter into many files; leave `ordered` or `key` out");
  if (!output.empty()) check_output(*this);
  std::error_code error;
  if (!log_folder.empty() && workers != 0) std::filesystem::create_directories(log_folder, error);
  require(!error,
          "cannot make the log folder " + quote(log_folder) + ": " + error.message() + "; choose another");
}

std::string current_cause() {
  if (!std::current_exception()) throw;  // a cancellation, which must go on
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

void fail_system(const std::string& what, std::string_view remedy) {
  const std::string cause = std::generic_category().message(errno);
  throw Error(Errc::system, what + ": " + cause + (remedy.empty() ? "" : "; ") + std::string(remedy));
}

}  // namespace detail

Strategy::Strategy(Rules rules) : rules_(std::make_shared<Rules>(std::move(rules))) {}

Strategy Strategy::single_events() { return {}; }

Strategy Strategy::chunks(std::size_t size) {
  detail::require(size != 0, "a chunk of 0 events would never end; give 1 or more");
  return chunks([size](std::size_t /*waiting*/, std::size_t /*workers*/) { return size; });
}

Strategy Strategy::chunks(ChunkSize size) {
  detail::require(static_cast<bool>(size), "the strategy's function is empty; give one");
  return Strategy(Rules{.chunk_size = std::move(size)});
}

Strategy Strategy::whole_inputs(PickInput pick) {
  if (!pick)
    pick = [](std::span<const std::size_t> waiting, std::size_t /*worker*/) { return waiting.front(); };
  return Strategy(Rules{.pick_input = std::move(pick)});
}

}  // namespace shmbroker::workers
