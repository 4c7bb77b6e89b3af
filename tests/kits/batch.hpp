// A job over files of numbered lines, whose result for each line is that line.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <set>
#include <sstream>

#include <shmbroker/workers.hpp>

#include "support/catch.hpp"
#include "support/daemon.hpp"

namespace testing {

using workers::Event;
using workers::Report;
using workers::Strategy;

inline std::string lines(std::uint64_t first, std::uint64_t count) {
  std::string text;
  for (std::uint64_t number = first; number < first + count; ++number) text += std::to_string(number) + "\n";
  return text;
}

inline std::uint64_t number_of(const Event& event) { return std::stoull(std::string(event.text())); }

inline Numbers sorted_numbers(const std::string& text) {
  std::istringstream in(text);
  Numbers all{std::istream_iterator<std::uint64_t>(in), {}};
  std::ranges::sort(all);
  return all;
}

/// A number that all processes of a pool see.
class Tally {
 public:
  Tally() = default;
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;
  ~Tally() { ::munmap(value_, sizeof *value_); }

  std::atomic<std::uint64_t>& operator*() const { return *value_; }

 private:
  std::atomic<std::uint64_t>* value_ = static_cast<std::atomic<std::uint64_t>*>(
      ::mmap(nullptr, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
};

struct Batch {
  Daemon daemon;
  TempFolder inputs;
  TempFolder outputs;
  std::function<void(const Event&)> before = [](const Event& /*event*/) {};
  workers::Job job{.process = [this](const Event& event, std::string& result) {
    before(event);
    result = std::string(event.text()) + "\n";
  }};
  workers::Options options{.inputs = Words(), .workers = 3, .output = outputs / "out.txt", .progress = false};

  /// `way` is "serial" or a strategy. The lines of all the inputs count on from 0.
  Batch(const std::string& way, const Numbers& counts) {
    if (way == "serial") options.workers = 0;
    if (way == "chunks") options.strategy = Strategy::chunks(16);
    if (way == "whole inputs") options.strategy = Strategy::whole_inputs();
    for (std::uint64_t first = 0; const std::uint64_t count : counts) {
      options.inputs->push_back(inputs / std::to_string(options.inputs->size()));
      write_file(options.inputs->back(), lines(first, count));
      first += count;
    }
  }
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch() {
    CHECK(eventually([] { return Node::connect().sessions().empty(); }));
  }

  Report run(int status = 0) const {
    Report report = workers::run(job, options);
    INFO(report.summary);
    REQUIRE(report.exit_status == status);
    return report;
  }

  [[nodiscard]] Words names() const {
    std::set<std::string> all;
    for (const auto& entry : std::filesystem::directory_iterator(outputs.path()))
      all.insert(entry.path().filename());
    return {all.begin(), all.end()};
  }
  [[nodiscard]] std::string output() const {
    std::string text;
    for (const std::string& name : names()) text += read_file(outputs / name);
    return text;
  }
};

#define EVERY_STRATEGY(...)                                                                               \
  const std::string way = GENERATE("single events", "chunks", "whole inputs" __VA_OPT__(, ) __VA_ARGS__); \
  INFO(way)

}  // namespace testing
