#include "workers/meters.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <sstream>

#include <shmbroker/text.hpp>

namespace shmbroker::workers::detail {
namespace {

constexpr auto frame_time = 100ms;

std::uint64_t rate_of(std::uint64_t events, double seconds) {
  return static_cast<std::uint64_t>(static_cast<double>(events) / std::max(seconds, 1e-6));
}

}  // namespace

std::optional<MemoryUse> memory_use_of(pid_t pid) {
  std::ifstream file(pid == ::getpid() ? "/proc/self/smaps_rollup"
                                       : "/proc/" + std::to_string(pid) + "/smaps_rollup");
  MemoryUse use;
  for (std::string line; std::getline(file, line);) {
    const std::uint64_t bytes = 1024 * std::strtoull(line.c_str() + line.find(':') + 1, nullptr, 10);
    if (line.starts_with("Pss:")) use.pss = bytes;
    if (line.starts_with("Pss_Shmem:")) use.pss_shmem = bytes;
    if (line.starts_with("Shared_")) use.shared += bytes;
    if (line.starts_with("Private_")) use.unshared += bytes;
  }
  return use.pss == 0 ? std::nullopt : std::optional(use);
}

void note_peaks(WorkerReport& report, const MemoryUse& use) {
  report.shared_bytes = std::max(report.shared_bytes, use.shared);
  report.private_bytes = std::max(report.private_bytes, use.unshared);
}

Clock::time_point SamplePace::next(bool is_urgent) const {
  return last_ +
         (is_urgent ? std::max<Clock::duration>(cost_, 5ms) : std::max<Clock::duration>(200 * cost_, 100ms));
}

void SamplePace::take(bool is_urgent, const std::function<void()>& sample) {
  const Clock::time_point start = Clock::now();
  if (start < next(is_urgent)) return;
  sample();
  last_ = Clock::now();
  cost_ = last_ - start;
}

ProgressBar::ProgressBar(const Plan& plan)
    : next_(plan.progress ? start_ + frame_time : Clock::time_point::max()) {
  if (!plan.progress) return;
  std::error_code unknown;
  for (auto input = plan.inputs.begin(); input != plan.inputs.end() && !unknown; ++input)
    input_bytes_ += std::filesystem::file_size(*input, unknown);
  if (unknown) input_bytes_ = 0;
}

ProgressBar::~ProgressBar() {
  if (is_drawn_) std::cerr << "\r\x1b[K" << std::flush;
}

void ProgressBar::draw(std::uint64_t events, std::uint64_t bytes, std::optional<std::uint64_t> total,
                       std::uint64_t pss) {
  const Clock::time_point now = Clock::now();
  next_ = now + frame_time;
  std::string line = std::to_string(events) + " events, " +
                     std::to_string(rate_of(events, std::chrono::duration<double>(now - start_).count())) +
                     " a second, peak " + format_size(pss);
  if (total || input_bytes_ != 0) {
    const std::uint64_t percent =
        total ? std::min<std::uint64_t>(100 * events / std::max<std::uint64_t>(*total, 1), 100)
              : std::min<std::uint64_t>(100 * bytes / input_bytes_, 99);
    line = "[" + std::string(percent / 5, '#') + std::string(20 - percent / 5, ' ') + "] " +
           std::to_string(percent) + "%  " + line;
  }
  winsize window{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 1)
    line = line.substr(0, window.ws_col - 1U);
  std::cerr << "\r" + line + "\x1b[K" << std::flush;
  is_drawn_ = true;
}

std::string summarise(const Plan& plan, const Report& report) {
  constexpr std::size_t most_listed = 20;
  std::ostringstream out;
  out << report.events << " events in " << std::fixed << std::setprecision(2) << report.seconds << " s, "
      << rate_of(report.events, report.seconds) << " a second; peak memory "
      << format_size(report.peak_pss_bytes)
      << " (PSS)\n  WORKER      EVENTS  CRASHES      SHARED     PRIVATE\n";
  for (std::size_t index = 0; const WorkerReport& worker : report.workers) {
    out << std::setw(8) << index++ << std::setw(12) << worker.events << std::setw(9) << worker.crashes
        << std::setw(12) << format_size(worker.shared_bytes) << std::setw(12)
        << format_size(worker.private_bytes) << '\n';
  }
  for (const SetAside& event :
       std::span(report.set_aside).first(std::min(report.set_aside.size(), most_listed))) {
    out << "Set aside: event " << event.index << " of " << quote(plan.inputs.at(event.input))
        << ", whose worker " << event.cause << '\n';
  }
  if (report.set_aside.size() > most_listed)
    out << "Set aside: " << report.set_aside.size() - most_listed << " more\n";
  if (!report.failure.empty()) out << "Failed: " << report.failure << '\n';
  return out.str();
}

}  // namespace shmbroker::workers::detail
