// Real processes for tests. Every wait is for an event, and throws after a long time-out.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "os/fd.hpp"

namespace testing {

using namespace std::chrono_literals;
using Words = std::vector<std::string>;
namespace os = shmbroker::os;

constexpr auto patience = 60s;

/// A program of this build.
std::string program(const std::string& name);

class Process {
 public:
  /// Standard input and output are one socket, and standard error is kept. `environment` has NAME=VALUE
  /// words.
  explicit Process(const Words& command, const Words& environment = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  void write(std::string_view text) const;
  void close_input() const;
  /// Empty at the end of the output.
  std::string read_line();
  std::string read_all();
  [[nodiscard]] std::string errors() const;

  void signal(int number) const;
  /// Returns once it has stopped.
  void stop() const;
  /// Only if it is stopped: a SIGCONT would cancel the stop by which a leak checker attaches to it as it
  /// exits.
  void resume() const;
  /// The exit status, or 128 plus the signal.
  int wait();
  int kill();

 private:
  bool read_more();

  pid_t pid_ = 0;
  int status_ = -1;
  os::Fd socket_;
  os::Fd errors_;
  std::string output_;
};

struct Outcome {
  int status;
  std::string output;
  std::string errors;
};
Outcome run(const Words& command, std::string_view input = {});

/// For a state of another process that announces itself by no event: looks until it holds.
bool eventually(const std::function<bool()>& holds);

class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view content);
/// The number after `key` in a file such as /proc/meminfo.
long number_after(const std::string& path, const std::string& key);

}  // namespace testing
