#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

#include "os/fd.hpp"

namespace shmctl {

/// A file that gets its name only when it is whole; until then an older one of that name stays as it was.
/// Standard output ("-"), a device or a pipe is written directly.
class OutputFile {
 public:
  explicit OutputFile(const std::string& file);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  [[nodiscard]] bool is_terminal() const;
  void write(std::span<const std::byte> bytes);
  void finish();

 private:
  std::string name_;
  std::filesystem::path target_;  // empty if it is written directly
  std::filesystem::path draft_;
  bool draft_exists_ = false;
  shmbroker::os::Fd fd_;
  std::size_t written_ = 0;
};

}  // namespace shmctl
