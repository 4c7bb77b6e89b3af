#include "client/network/sockets.hpp"

#include <dlfcn.h>

#include <csignal>
#include <filesystem>

#include "client/network/own_sockets.hpp"
#include "os/thread.hpp"

namespace shmbroker::detail {
namespace {

using transports::Socket;
using transports::SocketType;

/// Some of libfabric's providers install handlers as they load. The SDK leaves the program's as they were.
class KeptHandlers {
 public:
  KeptHandlers() {
    for (auto& [signal, action] : actions_) ::sigaction(signal, nullptr, &action);
  }
  KeptHandlers(const KeptHandlers&) = delete;
  KeptHandlers& operator=(const KeptHandlers&) = delete;
  ~KeptHandlers() {
    for (const auto& [signal, action] : actions_) ::sigaction(signal, &action, nullptr);
  }

 private:
  std::map<int, struct sigaction> actions_{{SIGSEGV, {}}, {SIGBUS, {}}, {SIGILL, {}},
                                           {SIGABRT, {}}, {SIGINT, {}}, {SIGTERM, {}}};
};

std::filesystem::path plugin_folder() {
  const char* chosen = ::secure_getenv("SHMBROKER_PLUGIN_PATH");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  Dl_info library{};
  ::dladdr(reinterpret_cast<void*>(&plugin_folder), &library);
  return std::filesystem::path(library.dli_fname).parent_path() / "shmbroker";
}

/// A plugin stays loaded, since messages may outlive its sockets.
transports::OpenSocket load_plugin(Transport transport) {
  const std::string_view name = proto::name_of(transport);
  // The release is in the name, because the interface is not stable.
  const std::string path = plugin_folder() / proto::text(name, "-", proto::release_name, ".so");
  void* plugin = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* entry = plugin == nullptr ? nullptr : ::dlsym(plugin, transports::plugin_entry);
  if (entry == nullptr) {
    fail(Errc::unavailable, "cannot load the plugin of the transport ", name, " (",
         ::dlerror(),  // NOLINT(concurrency-mt-unsafe)
         "); install the package shmbroker-", name, ", or set SHMBROKER_PLUGIN_PATH to its folder");
  }
  return reinterpret_cast<transports::OpenSocket>(entry);
}

std::unique_ptr<Socket> start_socket(Membership& session, Transport transport,
                                     const transports::SocketSettings& settings) {
  const os::SignalsBlocked blocked;  // for the threads that a library starts
  os::cover_standard_fds();
  if (transport == Transport::zeromq) return std::unique_ptr<Socket>(open_zeromq_socket(settings, session));
  struct Plugins {
    std::mutex mutex;
  };
  const std::lock_guard lock(of_this_process<Plugins>().mutex);
  const KeptHandlers handlers;
  return std::unique_ptr<Socket>(load_plugin(transport)(settings, session));
}

/// What every transport needs to be safe in any process. No thread is cancelled inside its library, a forked
/// child closes its connections, and the Sender and the Receiver of a pair may be on two threads.
class GuardedSocket final : public Socket {
 public:
  GuardedSocket(Membership& session, Transport transport, const transports::SocketSettings& settings)
      : claim_([address = settings.address](int fd) { return transports::belongs_to(fd, address); }) {
    const os::Uncancellable whole;
    socket_ = start_socket(session, transport, settings);
  }
  GuardedSocket(const GuardedSocket&) = delete;
  GuardedSocket& operator=(const GuardedSocket&) = delete;
  ~GuardedSocket() override {
    const os::Uncancellable whole;
    socket_.reset();
  }

  Message allocate(std::size_t size, std::size_t alignment) override {
    return locked(&Socket::allocate, size, alignment);
  }
  bool try_send(Message& message) override { return locked(&Socket::try_send, message); }
  bool can_send() override { return locked(&Socket::can_send); }
  Message try_receive() override { return locked(&Socket::try_receive); }
  std::size_t unsent() override { return locked(&Socket::unsent); }
  transports::Losses losses() override { return locked(&Socket::losses); }
  void check_sending() override { locked(&Socket::check_sending); }
  std::map<std::uint64_t, std::uint64_t> written_by_peer() override {
    return locked(&Socket::written_by_peer);
  }
  transports::Peers peers() override { return locked(&Socket::peers); }
  std::vector<int> fds(transports::Interest interest) override { return locked(&Socket::fds, interest); }

 private:
  template <class Result, class... Parameters, class... Arguments>
  Result locked(Result (Socket::*call)(Parameters...), Arguments&... arguments) {
    const os::Uncancellable whole;
    const std::lock_guard lock(mutex_);
    return (*socket_.*call)(arguments...);
  }

  os::SocketClaim claim_;
  std::mutex mutex_;
  std::unique_ptr<Socket> socket_;
};

}  // namespace

std::shared_ptr<Socket> open_socket(Membership& session, Transport transport,
                                    const transports::SocketSettings& settings) {
  const std::string& scheme = settings.address.scheme;
  const bool ofi = transport == Transport::ofi;
  if (ofi ? scheme != "tcp" && scheme != "verbs" : scheme == "verbs") {
    fail(Errc::conflict, "the transport ", proto::name_of(transport), " has no ", scheme,
         ":// addresses; use ", ofi ? "tcp:// or verbs://" : "tcp://, ipc:// or inproc://, or transport=ofi");
  }
  if (ofi && settings.type != SocketType::push && settings.type != SocketType::pull &&
      settings.type != SocketType::pair)
    fail(Errc::conflict, "the transport ofi has no type ",
         socket_types.at(static_cast<std::size_t>(settings.type)),
         "; use push, pull or pair, or another transport");
  const auto open = [&] { return std::make_shared<GuardedSocket>(session, transport, settings); };
  if (settings.type != SocketType::pair) return open();
  return session.pair_socket(
      proto::text(proto::name_of(transport), settings.address.binds ? "@" : "+", settings.address.text()),
      open);
}

}  // namespace shmbroker::detail
