// What the commands that move messages share. Any failure leaves by an exception, which tells the other side
// that the transfer was cut off.
#pragma once

#include <string>

#include "commands.hpp"

namespace shmctl {

/// Throws with the text of errno, and what to do about it. `action` completes "cannot ...".
[[noreturn]] void fail_with_errno(const std::string& action);

/// The transfer's session. While it lives, SIGINT, SIGTERM and SIGHUP interrupt it, and also end a read or
/// write.
class TransferSession {
 public:
  TransferSession(const TransferArguments& arguments, const std::string& command);
  TransferSession(const TransferSession&) = delete;
  TransferSession& operator=(const TransferSession&) = delete;
  ~TransferSession();

  shmbroker::Session* operator->() { return &session_; }
  /// Throws if the command line has a configuration, and that does not name the channel.
  void require_configured(const TransferArguments& arguments, const std::string& channel) const;

 private:
  shmbroker::Session session_;
};

/// For a command that only taps. Its channels are those that `show` lists, whatever the environment
/// configures.
shmbroker::SessionOptions as_onlooker(shmbroker::SessionOptions options);

[[nodiscard]] bool is_signalled();
/// Throws if one of those signals has come.
void check_signals();
/// If one has come, dies of it, so that a shell loop stops as well. Call it after the cleanup.
void obey_signal();
/// From now on a signal that is repeated after a second does so at once.
void obey_second_signal();

/// A line on standard error, if that is a terminal.
void announce(const std::string& what);

/// Closes the sender, and throws unless it has handed every message over.
void close_whole(shmbroker::Sender& out);

/// The start of an error about the transfer.
std::string subject_of(const TransferArguments& arguments);

}  // namespace shmctl
