#include "progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include <shmbroker/text.hpp>

namespace shmctl {

using shmbroker::format_size;

Progress::Progress(std::string verb, std::optional<std::uint64_t> total)
    : verb_(std::move(verb)), total_(total), visible_(::isatty(STDERR_FILENO) == 1) {}

Progress::~Progress() {
  if (visible_) std::cerr << "\r\033[K";
}

void Progress::announce(const std::string& what) const {
  if (visible_) std::cerr << "\r\033[K" + what;
}

void Progress::start() { start_ = Clock::now(); }

void Progress::add(std::uint64_t bytes) {
  bytes_ += bytes;
  if (!visible_ || Clock::now() < next_draw_) return;
  next_draw_ = Clock::now() + std::chrono::milliseconds(100);
  std::string line = verb_ + " " + format_size(bytes_);
  if (total_.value_or(0) != 0) {
    constexpr std::uint64_t width = 20;
    const std::uint64_t total = std::max(total_.value_or(0), bytes_);
    const std::uint64_t filled = bytes_ * width / total;
    line = "[" + std::string(filled, '#') + std::string(width - filled, '.') + "] " + line + " of " +
           format_size(total);
  }
  announce(line + ", " + rate());
}

void Progress::finish() {
  announce(verb_ + " " + format_size(bytes_) + " at " + rate() + "\n");
  visible_ = false;
}

std::string Progress::rate() const {
  const double seconds = std::max(std::chrono::duration<double>(Clock::now() - start_).count(), 1e-6);
  return format_size(static_cast<std::uint64_t>(static_cast<double>(bytes_) / seconds)) + "/s";
}

}  // namespace shmctl
