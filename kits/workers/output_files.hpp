// The files of one writer. Each is NAME.partial until it is whole and on disk.
#pragma once

#include <filesystem>

#include "os/fd.hpp"
#include "workers/plan.hpp"

namespace shmbroker::workers::detail {

/// How far a writer has come. From there a worker's replacement goes on.
struct FilePosition {
  std::uint64_t number = 0;
  std::uint64_t events = 0;
  std::uint64_t bytes = 0;
  std::uint64_t key = 0;
};

class OutputFiles {
 public:
  /// Without `worker` they are the shared writer's. It changes no file yet.
  OutputFiles(const Plan& plan, std::optional<std::size_t> worker, FilePosition position = {});

  /// Cuts off what a predecessor wrote past the position.
  void resume();
  void write(std::string_view result, std::uint64_t key);
  /// Hands what was written to the kernel, where it outlives this process.
  void flush();
  void finish();
  /// Removes what is not whole.
  void abandon() const;

  /// Whether that file has a name that a writer of this plan may use.
  static bool may_replace(const Plan& plan, const std::filesystem::path& file);

  [[nodiscard]] const FilePosition& position() const { return position_; }
  [[nodiscard]] std::vector<std::string> whole_files() const;

 private:
  [[nodiscard]] std::string name_of(std::uint64_t number) const;
  [[nodiscard]] std::string partial_name_of(std::uint64_t number) const {
    return name_of(number) + ".partial";
  }
  [[noreturn]] void fail(const std::string& action) const;
  void open();
  void put(std::string_view bytes);
  void close();

  const Plan& plan_;
  std::optional<std::size_t> worker_;
  FilePosition position_;
  os::Fd file_;
  std::string buffer_;
};

}  // namespace shmbroker::workers::detail
