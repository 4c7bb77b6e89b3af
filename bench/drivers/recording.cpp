// `shmctl record` against a plain write of the same bytes. Both go to the page cache of the temporary
// folder's disk.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "drivers/port.hpp"

namespace bench {
namespace {

using namespace shmbroker;

constexpr std::size_t recorded_bytes = 2 * gib;

/// As much as waits for a recorder, so that neither side writes from the cache.
constexpr std::size_t source_bytes = 256 * mib;

/// A virtual machine may have to get pages from its host at their first use. So the file is written once
/// before.
class Scratch {
 public:
  Scratch() {
    fill(64 * mib);
    ::unlink(path.c_str());
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { ::unlink(path.c_str()); }

  void fill(std::size_t size) const {
    const int fd = ::open(path.c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, 0600);
    std::size_t done = 0;
    while (done < recorded_bytes &&
           ::write(fd, &source_[done % source_bytes], size) == static_cast<ssize_t>(size))
      done += size;
    ::close(fd);
    if (done < recorded_bytes) throw std::runtime_error("cannot write " + path);
  }

  const std::string path =
      std::filesystem::temp_directory_path() / ("shmbench-" + std::to_string(::getpid()) + ".mcap");

 private:
  std::vector<char> source_ = std::vector<char>(source_bytes, 'x');
};

Figures rate_since(Clock::time_point start) {
  return {{"gb_per_s", static_cast<double>(recorded_bytes) / 1e9 / seconds_since(start)}};
}

Figures write_plainly(std::size_t size) {
  const Scratch file;
  const auto start = Clock::now();
  file.fill(size);
  return rate_since(start);
}

/// The sender fills nothing, and on a queue it receives each message itself.
Figures record(std::size_t size, Pattern pattern) {
  Session session = Session::open("shmbench-record", {.size = gib, .prefault = true});
  const Scratch file;
  Sender out = session.sender("frames", {.pattern = pattern, .link = Link::ring});
  Receiver in = session.receiver("frames");
  const pid_t recorder =
      start_program({"shmctl", "record", session.name(), "frames", "--lossless", "--out", file.path});
  while (!std::filesystem::exists(file.path)) {
    if (::waitpid(recorder, nullptr, WNOHANG) != 0) throw std::runtime_error("shmctl record has failed");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  const auto start = Clock::now();
  for (std::size_t left = recorded_bytes / size; left > 0; --left) {
    out.send(out.allocate(size));
    static_cast<void>(in.receive());
  }
  out.close();
  int status = 0;
  if (::waitpid(recorder, &status, 0) < 0 || status != 0)
    throw std::runtime_error("shmctl record has failed");
  return rate_since(start);
}

}  // namespace

Suite record_suite() {
  Suite suite{.name = "record", .title = "recording 2 GiB", .figures = {"gb_per_s"}, .by_placement = false};
  for (const std::size_t size : {mib, 64 * mib}) {
    const std::string of = ", " + format_size(size);
    suite.cases.push_back({.name = "write" + of, .unpinned = [=] { return write_plainly(size); }});
    for (const Pattern pattern : {Pattern::broadcast, Pattern::queue}) {
      const std::string name = (pattern == Pattern::queue ? "a queue" : "a broadcast") + of;
      suite.cases.push_back({.name = name, .unpinned = [=] { return record(size, pattern); }});
      suite.ratios.push_back({name, "write" + of, 0.8});
    }
  }
  return suite;
}

}  // namespace bench
