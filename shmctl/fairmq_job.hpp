// What `run --fairmq` adds to a job: the kit in each of its processes, and a word if none has used it.
#pragma once

#include <filesystem>

namespace shmctl {

class FairMqJob {
 public:
  /// Throws if this installation has no kit. It makes the folder `notes`, where the kit leaves empty files.
  explicit FairMqJob(std::filesystem::path notes);

  /// In the command's process.
  void set_environment() const;
  void warn_if_unused() const;

 private:
  std::filesystem::path kit_;
  std::filesystem::path notes_;
};

}  // namespace shmctl
