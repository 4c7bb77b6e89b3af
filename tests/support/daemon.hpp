// A real daemon for one test, and scripted clients of it.
#pragma once

#include <algorithm>
#include <optional>

#include <shmbroker/shmbroker.hpp>

#include "support/payload.hpp"
#include "support/process.hpp"

namespace testing {

using namespace shmbroker;
using Numbers = std::vector<std::uint64_t>;

constexpr std::uint64_t kib = 1024;
constexpr std::uint64_t mib = 1024 * kib;
constexpr std::uint64_t gib = 1024 * mib;

struct DaemonSetup {
  std::string config{};
  bool restarts = false;  // under the keeper, which stands in for systemd
  Words environment{};    // with restarts, for the first start only
};

/// While it lives, $SHMBROKER_SOCKET names it.
class Daemon {
 public:
  explicit Daemon(const DaemonSetup& setup = {});
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon();

  [[nodiscard]] std::string socket() const { return folder / "control"; }
  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] Process& process() { return process_; }
  /// Sends the signal, and returns when the next daemon is ready.
  void restart(int signal);
  /// Waits for a line of the log that has `part`, and returns it.
  [[nodiscard]] std::string log_line(const std::string& part) const;

  const TempFolder folder;

 private:
  Process process_;
  pid_t pid_;
};

/// A process of tests/programs/actor.cpp. Each command has one line as its reply.
class Actor : public Process {
 public:
  explicit Actor(const Words& commands = {}, const Words& environment = {}, Words wrapper = {});

  void start(const std::string& command) const { write(command + "\n"); }
  std::string ask(const std::string& command);
  /// Throws unless the reply is "ok".
  void tell(const std::string& command);
};

inline std::string name_of(Link link) { return link == Link::ring ? "ring" : "zeromq"; }

SessionInfo inspect(const std::string& session = "s");
/// Whether a call in the session waits, or comes to wait, for that reason.
bool comes_to_wait(WaitReason reason, const std::string& session = "s");
/// No message is live, and every byte can be had again.
bool accounts_are_zero(const std::string& session = "s");

/// Wakes the consumer until a handle has come by ZeroMQ. Until its socket is connected, a link carries any
/// number through its journal.
bool comes_to_use_zeromq(Actor& producer, Actor& consumer);

Numbers numbers(std::uint64_t first, std::uint64_t count);
Numbers receive_numbers(Receiver& in, std::uint64_t count);
/// Until the stream ends, with its status in `end`.
Numbers receive_to_end(Receiver& in, Status& end);

/// The Error that `call` throws. Throws if it does not.
Error error_of(const std::function<void()>& call);
#define ERROR_OF(expression) ::testing::error_of([&] { static_cast<void>(expression); })

}  // namespace testing
