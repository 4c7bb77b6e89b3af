#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <iostream>

#include "progress.hpp"
#include "transfer.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;
using namespace std::chrono_literals;

constexpr std::uint64_t default_chunk = std::uint64_t{4} << 20U;
/// Enough to keep a receiver busy. More would only commit more memory.
constexpr std::uint64_t bytes_ahead = std::uint64_t{16} << 20U;
/// How often a wait looks for a lost receiver.
constexpr auto receiver_check_interval = 100ms;

class Input {
 public:
  explicit Input(const std::string& file)
      : name_(file == "-" ? "standard input" : quote(file)),
        fd_(file == "-" ? STDIN_FILENO : ::open(file.c_str(), O_RDONLY | O_CLOEXEC)) {
    struct stat status {};
    if (fd_ < 0 || ::fstat(fd_, &status) < 0) fail_with_errno("read " + name_);
    errno = EISDIR;
    if (S_ISDIR(status.st_mode)) fail_with_errno("read " + name_);
    if (S_ISREG(status.st_mode)) size_ = static_cast<std::uint64_t>(status.st_size);
  }

  [[nodiscard]] std::optional<std::uint64_t> size() const { return size_; }

  /// Reads one byte ahead, so that the end of the input needs no buffer.
  bool has_more() {
    std::byte next{};
    if (!ahead_ && !ended_ && read_some({&next, 1}) == 1) ahead_ = next;
    return ahead_.has_value();
  }

  /// After has_more(). Stops short only at the end.
  std::size_t fill(std::span<std::byte> buffer) {
    buffer[0] = std::exchange(ahead_, std::nullopt).value_or(std::byte{});
    std::size_t size = 1;
    while (size < buffer.size() && !ended_) size += read_some(buffer.subspan(size));
    return size;
  }

 private:
  std::size_t read_some(std::span<std::byte> buffer) {
    for (;;) {
      check_signals();
      const auto got = ::read(fd_, buffer.data(), buffer.size());
      ended_ = got == 0;
      if (got >= 0) return static_cast<std::size_t>(got);
      if (errno != EINTR && errno != EAGAIN) fail_with_errno("read " + name_);
      pollfd readable{.fd = fd_, .events = POLLIN, .revents = 0};
      if (errno == EAGAIN) ::poll(&readable, 1, -1);
    }
  }

  std::string name_;
  int fd_;  // open until the program ends
  std::optional<std::uint64_t> size_;
  std::optional<std::byte> ahead_;
  bool ended_ = false;
};

/// A receiver that dies takes part of the file with it, so the rest must not end as a whole stream.
void check_receivers(const Sender& out, const TransferArguments& arguments, const Progress& progress) {
  check_signals();
  if (out.lost_receivers() == 0) return;
  if (out.undelivered() != 0)
    throw std::runtime_error(out.explain_loss() +
                             "; a receiver died or failed, so the transfer is incomplete");
  throw std::runtime_error(subject_of(arguments) + "a receiver died or failed after " +
                           format_size(progress.bytes()) +
                           " had been sent, so the transfer is incomplete; start both sides again");
}

std::uint64_t chunk_for(std::uint64_t session_size, const TransferArguments& arguments) {
  if (arguments.chunk > session_size) {
    throw std::runtime_error("session " + quote(arguments.session) + ": cannot send chunks of " +
                             format_size(arguments.chunk) + ": the session is " + format_size(session_size) +
                             "; use a smaller --chunk, or raise its size");
  }
  return arguments.chunk != 0 ? arguments.chunk
                              : std::min(default_chunk, std::max<std::uint64_t>(session_size / 4, 1));
}

/// The default is halved until it is within the channel's limit.
std::uint64_t network_chunk(Sender& out, const TransferArguments& arguments) {
  for (std::uint64_t chunk = chunk_for(UINT64_MAX, arguments);; chunk /= 2) {
    try {
      static_cast<void>(out.try_allocate(chunk, 0s));
      return chunk;
    } catch (const Error& error) {
      if (error.errc() != Errc::too_large || arguments.chunk != 0 || chunk == 1) throw;
    }
  }
}

Message allocate(Sender& out, std::uint64_t chunk, const TransferArguments& arguments,
                 const Progress& progress) {
  const std::chrono::duration<double> limit(arguments.memory_timeout);
  for (auto since = std::chrono::steady_clock::now();;) {
    Result<Message> message = out.try_allocate(chunk, receiver_check_interval);
    check_receivers(out, arguments, progress);
    if (message) return std::move(*message);
    // While chunks are queued, the memory is ours and this is back-pressure.
    const auto now = std::chrono::steady_clock::now();
    if (out.try_drain(0, 0s) != Status::ok) since = now;
    if (now - since > limit) throw std::runtime_error(out.explain_shortage());
  }
}

}  // namespace

int send(const TransferArguments& arguments) {
  Input input(arguments.file);
  TransferSession session(arguments, "send");
  session.require_configured(arguments, arguments.channel);
  // A chunk that can never fit is refused before a receiver could see a sender come and go.
  if (session->sub_channels(arguments.channel) == 0) chunk_for(session->size(), arguments);
  Sender out = session->sender(arguments.channel, arguments.channel_options);
  const std::uint64_t chunk = out.transport() == Transport::shmem ? chunk_for(session->size(), arguments)
                                                                  : network_chunk(out, arguments);
  if (out.joined_cut_off_stream()) {
    throw std::runtime_error(subject_of(arguments) +
                             "it still holds a transfer that was cut off; discard that with `shmctl recv` to "
                             "/dev/null, then send again");
  }
  Progress progress("sent", input.size());
  const auto until = [&](auto attempt) {
    for (Status status = Status::timeout; status != Status::ok; check_receivers(out, arguments, progress))
      status = attempt();
  };

  progress.announce("waiting for a receiver");
  until([&] { return out.try_wait_for_receivers(arguments.receivers, receiver_check_interval); });
  if (const std::size_t receivers = out.receivers();
      receivers > arguments.receivers && out.pattern() == Pattern::queue) {
    progress.announce("");
    std::cerr << "shmctl: warning: the channel has " << receivers
              << " receivers, and each gets only a share of the chunks\n";
  }
  progress.start();
  while (input.has_more()) {
    until([&] {
      return out.try_drain(
          std::max<std::uint64_t>(bytes_ahead / chunk, 1) * std::max<std::size_t>(out.receivers(), 1),
          receiver_check_interval);
    });
    Message message = allocate(out, chunk, arguments, progress);
    const std::size_t size = input.fill(message.writable());
    message.shrink(size);
    until([&] { return out.try_send(message, receiver_check_interval); });
    progress.add(size);
  }
  until([&] { return out.try_drain(0, receiver_check_interval); });
  close_whole(out);
  progress.finish();
  return 0;
}

}  // namespace shmctl
