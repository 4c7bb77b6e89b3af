// The job in the caller's process, with the outcome that a pool would have, short of surviving a crash.
#include "workers/block.hpp"
#include "workers/meters.hpp"
#include "workers/output_files.hpp"
#include "workers/runs.hpp"

namespace shmbroker::workers::detail {
namespace {

class SerialRun {
 public:
  SerialRun(const Plan& plan, Report& report) : plan_(plan), report_(report) {}

  void run() {
    try {
      if (plan_.job.start) plan_.job.start(0);
      for (std::size_t input = 0; input < plan_.inputs.size(); ++input) read(input);
      if (!plan_.output.empty()) files_.finish();
      sample();
      if (plan_.job.finalise) plan_.job.finalise(0);
    } catch (...) {
      report_.failure = current_cause();
      if (!plan_.output.empty()) files_.abandon();
    }
    sample();
    report_.files = files_.whole_files();
  }

 private:
  void read(std::size_t input) {
    std::exception_ptr write_failure;
    DirectEvents events(input, [&](const Event& event) {
      try {
        if (!write_failure) handle(event);
      } catch (...) {
        write_failure = std::current_exception();
        if (!write_failure) throw;  // a cancellation
      }
      if (write_failure) std::rethrow_exception(write_failure);
    });
    try {
      plan_.job.read(plan_.inputs[input], events);
    } catch (...) {
      if (!write_failure) throw Error(Errc::system, input_subject(plan_, input) + ": " + current_cause());
    }
    if (write_failure) std::rethrow_exception(write_failure);
  }

  void handle(Event event) {
    std::uint64_t key = 0;
    for (;; ++event.failures) {
      try {
        result_.clear();
        plan_.job.process(event, result_);
        if (plan_.job.key) key = plan_.job.key(event);
        break;
      } catch (...) {
        const std::string cause = current_cause();
        ++worker_.crashes;
        if (event.failures + 1 < plan_.attempts) continue;
        report_.set_aside.push_back({event.input, event.index, "threw " + quote(cause)});
        return;
      }
    }
    if (!plan_.output.empty()) files_.write(result_, key);
    if (plan_.job.collect)
      plan_.job.collect({std::as_bytes(std::span(result_)), event.input, event.index, event.failures});
    ++worker_.events;
    bytes_ += event.bytes.size();
    const Clock::time_point now = Clock::now();
    if (now >= pace_.next(false)) pace_.take(false, [&] { sample(); });
    if (now >= bar_.next()) bar_.draw(worker_.events, bytes_, std::nullopt, report_.peak_pss_bytes);
  }

  void sample() {
    const MemoryUse use = memory_use_of(::getpid()).value_or(MemoryUse());
    note_peaks(worker_, use);
    report_.peak_pss_bytes = std::max(report_.peak_pss_bytes, use.pss);
  }

  const Plan& plan_;
  Report& report_;
  WorkerReport& worker_ = report_.workers.front();
  OutputFiles files_{plan_, plan_.output_per_worker ? std::optional<std::size_t>(0) : std::nullopt};
  SamplePace pace_;
  ProgressBar bar_{plan_};
  std::string result_;
  std::uint64_t bytes_ = 0;
};

}  // namespace

void run_serially(const Plan& plan, Report& report) { SerialRun(plan, report).run(); }

}  // namespace shmbroker::workers::detail
