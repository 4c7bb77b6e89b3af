#include "fairmq_job.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <iostream>

#include <shmbroker/text.hpp>

// NOLINTBEGIN(concurrency-mt-unsafe): this command has one thread
namespace shmctl {

FairMqJob::FairMqJob(std::filesystem::path notes) : notes_(std::move(notes)) {
  Dl_info library{};
  ::dladdr(shmbroker::version().data(), &library);
  kit_ = std::filesystem::canonical(library.dli_fname).parent_path() / "libshmbroker-fairmq.so.1";
  if (!std::filesystem::exists(kit_)) {
    throw std::runtime_error("there is no " + shmbroker::quote(kit_.string()) +
                             "; build shmbroker with FairMQ's folder in CMAKE_PREFIX_PATH");
  }
  if (kit_.string().find_first_of(" :") != std::string::npos)
    throw std::runtime_error("LD_PRELOAD cannot name " + shmbroker::quote(kit_.string()) +
                             "; install to a path with no blank or colon");
  std::filesystem::create_directory(notes_);
}

void FairMqJob::set_environment() const {
  const char* const others = std::getenv("LD_PRELOAD");
  ::setenv("LD_PRELOAD", ((others == nullptr ? "" : std::string(others) + ":") + kit_.string()).c_str(), 1);
  ::setenv("SHMBROKER_FAIRMQ_NOTES", notes_.c_str(), 1);
}

void FairMqJob::warn_if_unused() const {
  if (std::filesystem::exists(notes_ / "used")) return;
  const char* cause =
      "no process has asked a shared FairMQ library for a transport. A FairMQ that is linked statically "
      "cannot "
      "be switched, and nor can a program that is started without LD_PRELOAD";
  if (std::filesystem::exists(notes_ / "other-transport"))
    cause = "the devices have asked for zeromq alone, which is FairMQ's default; give them --transport shmem";
  if (std::filesystem::exists(notes_ / "other-version"))
    cause = "the devices have another version of FairMQ; build shmbroker against that one";
  std::cerr << "shmctl: warning: no device has used shmbroker: " << cause << '\n';
}

}  // namespace shmctl
// NOLINTEND(concurrency-mt-unsafe)
