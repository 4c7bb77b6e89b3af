// The read functions that come with the kit. They also serve pipes.
#include <fcntl.h>
#include <poll.h>

#include <cstring>

#include <shmbroker/text.hpp>

#include "os/fd.hpp"
#include "workers/plan.hpp"

namespace shmbroker::workers {
namespace {

using namespace detail;

constexpr std::size_t piece_size = 1U << 16U;
constexpr std::size_t longest_line = 1U << 30U;

class Input {
 public:
  explicit Input(const std::string& path) : file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (!file_) fail_system("cannot open it", "check the path and its permissions");
    is_pipe_ = ::lseek(file_.get(), 0, SEEK_CUR) < 0;
  }

  void flush_before_a_wait(Events& events) const {
    if (is_pipe_ && os::poll_now(file_.get(), POLLIN) == 0) events.flush();
  }

  /// 0 at the end.
  [[nodiscard]] std::size_t read(std::span<std::byte> into) const {
    const ssize_t got = os::restarting([&] { return ::read(file_.get(), into.data(), into.size()); });
    if (got < 0) fail_system("cannot read it", "name a readable file");
    return static_cast<std::size_t>(got);
  }

 private:
  os::Fd file_;
  bool is_pipe_ = false;
};

/// Small events are cut from larger reads, since a system call costs more than their copy. `cut` emits the
/// whole events at the front of its bytes, of which the last `fresh` are new, and returns their length.
template <class Cut>
std::string read_in_pieces(const std::string& path, Events& events, Cut cut) {
  const Input input(path);
  std::string bytes;
  for (;;) {
    input.flush_before_a_wait(events);
    const std::size_t kept = bytes.size();
    bytes.resize(kept + piece_size);
    bytes.resize(kept + input.read(std::as_writable_bytes(std::span(bytes)).subspan(kept)));
    if (bytes.size() == kept) return bytes;
    bytes.erase(0, cut(bytes, bytes.size() - kept));
  }
}

void emit_text(Events& events, std::string_view text) { events.emit_copy(std::as_bytes(std::span(text))); }

void emit_lines(const std::string& path, Events& events) {
  bool is_first = true;
  const auto emit_line = [&](std::string_view line) {
    if (std::exchange(is_first, false) && line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
    emit_text(events, line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0)));
  };
  const std::string rest = read_in_pieces(path, events, [&](std::string_view bytes, std::size_t fresh) {
    std::size_t start = 0;
    for (std::size_t end = bytes.size() - fresh; (end = bytes.find('\n', end)) != bytes.npos; start = ++end)
      emit_line(bytes.substr(start, end - start));
    if (bytes.size() - start > longest_line)
      throw Error(Errc::too_large, "it has a line of more than 1 GiB; give the job another `read` function");
    return start;
  });
  if (!rest.empty()) emit_line(rest);
}

void emit_small_records(const std::string& path, Events& events, std::size_t size) {
  const std::string rest = read_in_pieces(path, events, [&](std::string_view bytes, std::size_t /*fresh*/) {
    std::size_t start = 0;
    for (; start + size <= bytes.size(); start += size) emit_text(events, bytes.substr(start, size));
    return start;
  });
  if (!rest.empty()) emit_text(events, rest);
}

void emit_large_records(const std::string& path, Events& events, std::size_t size) {
  const Input input(path);
  for (std::size_t filled = size; filled == size;) {
    input.flush_before_a_wait(events);
    const std::span<std::byte> room = events.allocate(size);
    filled = 0;
    for (std::size_t got = 1; filled < size && got != 0; filled += got)
      got = input.read(room.subspan(filled));
    if (filled != 0) events.emit(filled);
  }
}

}  // namespace

Read read_lines() { return emit_lines; }

Read read_records(std::size_t size) {
  if (size == 0) throw Error(Errc::invalid_argument, "a record of 0 bytes would never end; give 1 or more");
  return [size](const std::string& path, Events& events) {
    (size < 4096 ? emit_small_records : emit_large_records)(path, events, size);
  };
}

}  // namespace shmbroker::workers
