#include "context.hpp"

#include <fairmq/Message.h>
#include <fairmq/Transports.h>
#include <fairmq/shmem/Common.h>
#include <sys/mman.h>
#include <unistd.h>

namespace shmbroker::fairmq {
namespace {

template <class T>
T option(const mq::ProgOptions* config, const char* key, T otherwise) {
  return config == nullptr ? otherwise : config->GetProperty<T>(key, otherwise);
}

/// FairMQ's sessions are numbers, which `shmid` gives and else a hash of `session`. Ours has the name that
/// its first device knew, so a device that knows another looks for that.
std::string session_name(const mq::ProgOptions* config) {
  auto given = option<std::string>(config, "session", "default");
  const auto id = option<std::uint64_t>(config, "shmid", mq::shmem::makeShmIdUint64(given));
  std::string numbered = "shmid " + std::to_string(id);
  const auto is_fit = [](char c) { return c >= ' ' && c <= '~' && c != '/'; };
  const bool is_named = id == mq::shmem::makeShmIdUint64(given) && !given.empty() && given.size() < 256 &&
                        std::ranges::all_of(given, is_fit);
  Node node = Node::connect();
  if (is_named) {
    try {
      return node.session(numbered, std::to_string(::geteuid())).name;
    } catch (const Error& error) {
      if (error.errc() != Errc::not_found) throw;
      return given;
    }
  }
  for (const SessionInfo& other : node.sessions()) {
    if (other.uid == ::geteuid() && mq::shmem::makeShmIdUint64(other.name) == id) return other.name;
  }
  return numbered;
}

bool has_segment(const std::string& session, const std::string& segment) try {
  const SessionInfo info = Node::connect().session(session, std::to_string(::geteuid()));
  return std::ranges::count(info.segments, segment, &MemoryInfo::name) != 0;
} catch (const Error& error) {
  if (error.errc() != Errc::not_found) throw;
  return false;
}

}  // namespace

Context::Context(const std::string& device, const mq::ProgOptions* config)
    : attempts_(option(config, "shm-throw-bad-alloc", true) ? option(config, "bad-alloc-max-attempts", 1)
                                                            : -1),
      interval_(option(config, "bad-alloc-attempt-interval", 50)) {
  const bool locks = option(config, "shm-mlock-segment", false);
  const bool locks_if_new = option(config, "shm-mlock-segment-on-creation", false);
  const bool zeroes =
      option(config, "shm-zero-segment", false) || option(config, "shm-zero-segment-on-creation", false);
  const std::string segment =
      std::string(segment_word) + std::to_string(option<std::uint16_t>(config, "shm-segment-id", 0));
  const std::string name = session_name(config);
  const bool is_locking = locks || (locks_if_new && !has_segment(name, segment));
  bool has_prepared = false;
  // FairMQ has read the channels already, so the SDK must not find a configuration in the environment.
  session =
      Session::open(name, {.size = option<std::size_t>(config, "shm-segment-size", std::size_t{2} << 30U),
                           .client_name = device,
                           .prefault = locks || locks_if_new || zeroes,
                           .on_progress = [&](std::uint64_t, std::uint64_t) { has_prepared = true; },
                           .mq_config = "",
                           .channel_config = std::vector<std::string>(),
                           .transport = Transport::shmem,
                           .segment_name = segment});
  if (option(config, "shm-no-cleanup", false)) Node::connect().create(session.name());
  if (!is_locking) return;
  for (const MemoryRange& range : session.memories()) {
    if (!range.is_region && range.name == segment) lock_in_memory(range.bytes, !has_prepared);
  }
}

shmbroker::Message Context::allocate_again(std::size_t size, std::size_t alignment) {
  for (int made = 1; (attempts_ < 0 || made < attempts_) && !is_interrupted; made += attempts_ < 0 ? 0 : 1) {
    if (Result<shmbroker::Message> message = session.try_allocate(size, align(alignment), interval_))
      return std::move(*message);
  }
  throw mq::MessageBadAlloc(session.explain_shortage());
}

void Context::refuse_allocation(const Error& error) {
  if (error.errc() == Errc::daemon_lost) throw mq::TransportError(error.what());
  throw mq::MessageBadAlloc(error.what());
}

void lock_in_memory(std::span<const std::byte> bytes, bool as_used) {
  if (::mlock2(bytes.data(), bytes.size(), as_used ? MLOCK_ONFAULT : 0) == 0) return;
  const std::string cause = std::generic_category().message(errno);
  throw mq::TransportError("cannot lock " + format_size(bytes.size()) + " (" + cause + "); raise ulimit -l");
}

}  // namespace shmbroker::fairmq
