// keeper NOTIFY_SOCKET COMMAND...: the part of systemd that a restart needs. It keeps the descriptors that
// the command stores, starts it again with them whenever it ends, and prints its pid each time it is ready.
//
// Variables, which the command gets too:
//   KEEPER_LISTEN=PATH  passes it a listener at PATH, as a socket unit does
//   KEEPER_PERSISTS=1   starts it again also after a failure, as Restart=always does
//   KEEPER_LOAD=FILE    starts with the descriptors of that snapshot
//   KEEPER_SAVE=FILE    writes a snapshot there when it is stopped
//   KEEPER_TELLS=1      copies each message to standard error
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <iostream>

#include "os/socket.hpp"
#include "support/snapshot.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): it has one thread
namespace {

namespace os = shmbroker::os;
using Store = testing::StoredFds;

pid_t start(char** command, const Store& store, const sigset_t& blocked) {
  const pid_t child = os::check(::fork(), "fork");
  if (child != 0) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::sigprocmask(SIG_UNBLOCK, &blocked, nullptr);
  std::string names;
  std::vector<int> moved;
  for (const auto& [name, fd] : store) {
    names += (names.empty() ? "" : ":") + name;
    moved.push_back(::fcntl(fd.get(), F_DUPFD_CLOEXEC, 3 + store.size()));
  }
  for (std::size_t i = 0; i < moved.size(); ++i) ::dup2(moved[i], static_cast<int>(3 + i));
  if (!store.empty()) ::setenv("LISTEN_PID", std::to_string(::getpid()).c_str(), 1);
  ::setenv("LISTEN_FDS", std::to_string(store.size()).c_str(), 1);
  ::setenv("LISTEN_FDNAMES", names.c_str(), 1);
  ::execv(command[0], command);
  ::_exit(127);
}

void listen_to(const os::Fd& socket, Store& store, pid_t child) {
  for (os::Packet packet; (packet = os::receive_packet(socket, 4096)).kind == os::Packet::Kind::whole;) {
    if (std::getenv("KEEPER_TELLS") != nullptr) std::cerr << "keeper: heard " + packet.text + "\n";
    const std::string name = packet.text.substr(packet.text.rfind('=') + 1);
    if (packet.text.starts_with("FDSTORE=1")) store[name] = std::move(packet.fds.at(0));
    if (packet.text.starts_with("FDSTOREREMOVE=1")) store.erase(name);
    if (packet.text.starts_with("READY=1")) std::cout << child << std::endl;
  }
}

}  // namespace

int main(int /*argc*/, char** argv) try {
  const os::Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  std::string_view(argv[1]).copy(static_cast<char*>(address.sun_path), sizeof address.sun_path - 1);
  os::check(::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), "bind");
  ::setenv("NOTIFY_SOCKET", argv[1], 1);
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGTERM}) sigaddset(&signals, signal);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  const os::Fd signal_fd(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));

  Store store;
  if (const char* path = std::getenv("KEEPER_LOAD")) store = testing::load_snapshot(path);
  if (const char* path = std::getenv("KEEPER_LISTEN")) store["control"] = os::listen_at(path, SOCK_SEQPACKET);
  bool stopping = false;
  for (pid_t child = start(argv + 2, store, signals);;) {
    ::unsetenv("SHMBROKER_CRASH_AT");
    std::array<pollfd, 2> events{{{socket.get(), POLLIN, 0}, {signal_fd.get(), POLLIN, 0}}};
    ::poll(events.data(), events.size(), -1);
    signalfd_siginfo info{};
    if (::read(signal_fd.get(), &info, sizeof info) > 0 && info.ssi_signo == SIGTERM) {
      stopping = true;
      ::kill(child, SIGKILL);
    }
    int status = 0;
    const bool ended = ::waitpid(child, &status, WNOHANG) == child;
    listen_to(socket, store, child);
    if (!ended) continue;
    if (const char* path = std::getenv("KEEPER_SAVE"); path != nullptr && stopping)
      testing::save_snapshot(store, path);
    if (stopping) return 0;
    if (status != 0 && status != SIGKILL && std::getenv("KEEPER_PERSISTS") == nullptr)
      return 1;  // it failed by itself
    std::cerr << "keeper: restarting with " << store.size() << " descriptors\n";
    child = start(argv + 2, store, signals);
  }
} catch (const std::exception& error) {
  std::cerr << "keeper: " << error.what() << '\n';
  return 1;
}
// NOLINTEND(concurrency-mt-unsafe)
