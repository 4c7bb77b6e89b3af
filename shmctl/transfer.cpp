#include "transfer.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>

#include "os/fd.hpp"

namespace shmctl {
namespace {

std::atomic<shmbroker::Session*> current_session{nullptr};
std::atomic<int> signalled{0};
std::atomic<bool> insists_on_second{false};

/// A signal often comes twice, from the terminal and from a parent. One that comes later is from a user who
/// has waited in vain, as for a write to a full pipe.
void on_signal(int signal) {
  using shmbroker::os::Clock;
  static std::atomic<Clock::rep> first{0};
  const Clock::duration now = Clock::now().time_since_epoch();
  if (signalled.exchange(signal) == 0) first = now.count();
  if (now - Clock::duration(first) > std::chrono::seconds(1) && insists_on_second) obey_signal();
  if (shmbroker::Session* session = current_session) session->interrupt();
}

shmbroker::SessionOptions named(shmbroker::SessionOptions options, const std::string& command) {
  options.client_name = "shmctl " + command;
  return options;
}

}  // namespace

void fail_with_errno(const std::string& action) {
  const int code = errno;
  std::string remedy = "check the path and its permissions";
  if (code == ENOSPC || code == EDQUOT || code == EFBIG) remedy = "free some space, or write elsewhere";
  if (code == EPIPE) remedy = "the program that reads it has ended";
  if (code == EISDIR) remedy = "name a file";
  throw std::runtime_error("cannot " + action + ": " + std::generic_category().message(code) + "; " + remedy);
}

TransferSession::TransferSession(const TransferArguments& arguments, const std::string& command)
    : session_(shmbroker::Session::open(arguments.session, named(arguments.session_options, command))) {
  current_session = &session_;
  struct sigaction action {};
  action.sa_handler = on_signal;  // without SA_RESTART
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction old {};
    ::sigaction(signal, nullptr, &old);
    if (signal != SIGHUP || old.sa_handler != SIG_IGN)
      ::sigaction(signal, &action, nullptr);  // nohup still works
  }
  action.sa_handler = SIG_IGN;
  for (const int signal : {SIGPIPE, SIGXFSZ}) ::sigaction(signal, &action, nullptr);
}

TransferSession::~TransferSession() { current_session = nullptr; }

void TransferSession::require_configured(const TransferArguments& arguments,
                                         const std::string& channel) const {
  const shmbroker::SessionOptions& options = arguments.session_options;
  if (options.id && !options.mq_config &&
      std::getenv("SHMBROKER_MQ_CONFIG") == nullptr)  // NOLINT(concurrency-mt-unsafe)
    throw std::runtime_error("--id names a device of a file, and there is none; give --mq-config");
  if ((options.mq_config || options.channel_config) && session_.sub_channels(channel) == 0)
    throw std::runtime_error("the configuration has no channel " + shmbroker::quote(channel) +
                             "; correct the name, or add name=" + channel + " there");
}

shmbroker::SessionOptions as_onlooker(shmbroker::SessionOptions options) {
  options.read_only = true;
  options.mq_config = "";
  options.channel_config.emplace();
  options.transport = shmbroker::Transport::shmem;
  return options;
}

void obey_signal() {
  if (signalled == 0) return;
  static_cast<void>(std::signal(signalled, SIG_DFL));
  static_cast<void>(std::raise(signalled));
}

std::string subject_of(const TransferArguments& arguments) {
  return "session " + shmbroker::quote(arguments.session) + ": channel " +
         shmbroker::quote(arguments.channel) + ": ";
}

void close_whole(shmbroker::Sender& out) {
  out.close();  // which waits as the channel's `linger` says
  if (const std::uint64_t count = out.undelivered(); count != 0) {
    throw std::runtime_error(out.explain_loss() + "; " + std::to_string(count) +
                             (count == 1 ? " message was" : " messages were") + " not delivered");
  }
  if (const std::string cause = out.explain_loss(); !cause.empty()) throw std::runtime_error(cause);
}

void announce(const std::string& what) {
  if (::isatty(STDERR_FILENO) != 0) std::cerr << what << '\n';
}

void obey_second_signal() { insists_on_second = true; }

bool is_signalled() { return signalled != 0; }

void check_signals() {
  if (signalled != 0) throw std::runtime_error("stopped by a signal; the transfer is incomplete");
}

}  // namespace shmctl
