#include "support/daemon.hpp"

#include <csignal>
#include <iostream>
#include <numeric>

namespace testing {
namespace {

Words daemon_command(const TempFolder& folder, const DaemonSetup& setup) {
  Words command{program("shmbrokerd"), "--socket", folder / "control"};
  if (setup.restarts) command.insert(command.begin(), {program("keeper"), folder / "notify"});
  if (!setup.config.empty()) {
    write_file(folder / "config.json", setup.config);
    command.insert(command.end(), {"--config", folder / "config.json"});
  }
  return command;
}

Words actor_command(Words wrapper) {
  wrapper.push_back(program("actor"));
  return wrapper;
}

}  // namespace

Daemon::Daemon(const DaemonSetup& setup)
    : process_(daemon_command(folder, setup), setup.environment),
      pid_(setup.restarts ? std::stoi(process_.read_line()) : process_.pid()) {
  ::setenv("SHMBROKER_SOCKET", socket().c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  if (!setup.restarts) static_cast<void>(Node::connect({.connect_timeout = patience}));
}

Daemon::~Daemon() {
  process_.resume();
  process_.signal(SIGTERM);
  // A daemon that crashed, or that a sanitizer faults, fails the test.
  int status = -1;
  try {
    status = process_.wait();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
  }
  if (status == 0 || status == 128 + SIGKILL) return;
  std::cerr << "the daemon ended with status " << status << ":\n" << process_.errors();
  std::abort();
}

void Daemon::restart(int signal) {
  ::kill(pid_, signal);
  pid_ = std::stoi(process_.read_line());
}

std::string Daemon::log_line(const std::string& part) const {
  std::string log;
  if (!eventually([&] { return (log = process_.errors()).find(part) != std::string::npos; })) {
    throw std::runtime_error("the log has no \"" + part + "\":\n" + log);
  }
  const std::size_t start = log.rfind('\n', log.find(part)) + 1;
  return log.substr(start, log.find('\n', start) - start);
}

Actor::Actor(const Words& commands, const Words& environment, Words wrapper)
    : Process(actor_command(std::move(wrapper)), environment) {
  for (const std::string& command : commands) tell(command);
}

std::string Actor::ask(const std::string& command) {
  start(command);
  return read_line();
}

void Actor::tell(const std::string& command) {
  if (const std::string reply = ask(command); reply != "ok") {
    throw std::runtime_error(command + ": " + reply + "\n" + errors());
  }
}

SessionInfo inspect(const std::string& session) { return Node::connect().session(session); }

bool comes_to_wait(WaitReason reason, const std::string& session) {
  return eventually(
      [&] { return std::ranges::count(inspect(session).waiters, reason, &WaiterInfo::reason) != 0; });
}

bool accounts_are_zero(const std::string& session) {
  const SessionInfo info = inspect(session);
  const bool zero = info.used_bytes == 0 && info.live_messages == 0 &&
                    info.largest_free_bytes == info.segments.at(0).size_bytes &&
                    info.free_bytes == info.size_bytes;
  if (!zero) {
    std::cerr << info.live_messages << " live messages, " << info.used_bytes
              << " bytes used, and the largest free block is " << info.largest_free_bytes << " of "
              << info.size_bytes << '\n';
  }
  return zero;
}

bool comes_to_use_zeromq(Actor& producer, Actor& consumer) {
  return eventually([&] {
    consumer.start("expect");
    if (!comes_to_wait(WaitReason::message)) throw std::runtime_error("the consumer does not wait");
    producer.tell("send");
    if (consumer.read_line() != "ok") throw std::runtime_error("the consumer has failed");
    return consumer.ask("framed") != "0";
  });
}

Numbers numbers(std::uint64_t first, std::uint64_t count) {
  Numbers all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

Numbers receive_numbers(Receiver& in, std::uint64_t count) {
  Numbers all;
  while (all.size() < count) all.push_back(number_of(in.try_receive(patience).value()));
  return all;
}

Numbers receive_to_end(Receiver& in, Status& end) {
  for (Numbers all;;) {
    const Result<Message> message = in.try_receive(patience);
    end = message.status();
    if (!message) return all;
    all.push_back(number_of(*message));
  }
}

Error error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error;
  }
  throw std::runtime_error("the call did not fail");
}

}  // namespace testing
