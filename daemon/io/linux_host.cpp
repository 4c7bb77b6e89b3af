#include "io/linux_host.hpp"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <charconv>

#include "io/log.hpp"
#include "io/service_manager.hpp"
#include "os/fifo.hpp"
#include "os/futex.hpp"
#include "os/mapping.hpp"
#include "os/memfd.hpp"
#include "os/socket.hpp"
#include "proto/text.hpp"

namespace shmbroker::io {
namespace {

std::string memory_name(std::uint64_t token, proto::MemoryId id) {
  return proto::text(token, ".memory-", id);
}

/// Frees the pages of a file as it goes, since an idle client may keep it mapped for long.
struct Scrap {
  os::Fd file;
  explicit Scrap(os::Fd fd) : file(std::move(fd)) {}
  Scrap(Scrap&&) noexcept = default;
  ~Scrap() {
    try {
      if (file) os::punch_hole(file, 0, os::file_size(file));
    } catch (const std::system_error& error) {
      log(core::Severity::warning, error.what());
    }
  }
};

/// The descriptors that make a session. Each is stored as TOKEN.NAME.
struct SessionFds {
  os::Fd state;
  os::Fd control;

  os::Fd doorbell;       // the daemon's end; once nobody holds it, clients know that they are on their own
  os::Fd doorbell_push;  // the end that clients share
  std::map<proto::MemoryId, os::Fd> memories{};

  template <class Visit>
  void each(std::uint64_t token, Visit visit) {
    const std::string prefix = std::to_string(token) + ".";
    visit(prefix + "state", state);
    visit(prefix + "control", control);

    visit(prefix + "doorbell", doorbell);
    visit(prefix + "doorbell_push", doorbell_push);
    for (auto& [id, fd] : memories) visit(memory_name(token, id), fd);
  }

  void remove_from_store(std::uint64_t token) {
    each(token, [](const std::string& name, const os::Fd& /*fd*/) { remove_stored_fd(name); });
  }
};

class LinuxSession final : public core::SessionHost {
 public:
  LinuxSession(Surroundings& surroundings, std::uint64_t token, SessionFds fds)
      : surroundings_(surroundings),
        token_(token),
        fds_(std::move(fds)),
        control_(fds_.control, os::Access::read_write),
        state_(fds_.state, os::Access::read_write),
        folder_(surroundings.folder.open_session(std::to_string(token))) {
    surroundings.loop.on_readable(doorbell_source_, fds_.doorbell, [this] { hear_doorbell(); });
  }

  LinuxSession(const LinuxSession&) = delete;
  LinuxSession& operator=(const LinuxSession&) = delete;
  ~LinuxSession() override {
    doorbell_source_.reset();
    surroundings_.janitor.dispose(std::tuple(std::move(fds_), std::move(control_), std::move(state_)));
  }

  void store() { fds_.each(token_, store_fd); }

  [[nodiscard]] std::uint64_t token() const override { return token_; }
  [[nodiscard]] proto::Control control() const override { return proto::Control(control_.bytes().data()); }
  [[nodiscard]] std::span<std::byte> state() const override { return state_.bytes(); }
  [[nodiscard]] std::uint64_t page_size() const override { return os::page_size(); }

  void discard(core::Memory memory, core::Extent extent) override {
    using proto::Address;
    if (memory == core::Memory::payload) {
      os::punch_hole(fds_.memories.at(Address::Memory::get32(extent.offset)),
                     Address::Offset::get(extent.offset), extent.size);
    } else {
      os::punch_hole(memory == core::Memory::control ? fds_.control : fds_.state, extent.offset, extent.size);
    }
  }

  void create_memory(proto::MemoryId id, std::uint64_t size, bool pooled) override {
    const std::string label = id < proto::max_segments ? "shmbroker-segment" : "shmbroker-region";
    os::Fd file = pooled ? os::create_huge_memfd(label, size) : os::create_memfd(label, size);
    store_fd(memory_name(token_, id), file);
    fds_.memories[id] = std::move(file);
  }

  void remove_memory(proto::MemoryId id) override {
    if (auto memory = fds_.memories.extract(id)) {
      remove_stored_fd(memory_name(token_, id));
      surroundings_.janitor.dispose(Scrap(std::move(memory.mapped())));
    }
  }

  [[nodiscard]] bool is_alive(proto::ClientId client) const override {
    return os::is_byte_locked(fds_.control, client);
  }

  void create_bell(proto::EndpointId endpoint) override {
    os::create_fifo(folder_, proto::fifo_name(endpoint));
  }

  void ring(proto::ClientId client, proto::EndpointId endpoint, proto::Bell bell) override {
    if (bell == proto::Bell::futex) {
      os::futex_ring(control().client(client).futex, proto::futex_bit(endpoint));
    } else if (const os::Fd fifo = os::open_fifo(folder_, proto::fifo_name(endpoint))) {
      os::ring_fifo(fifo);
    }
  }

  void hand_out_membership(proto::ClientId client) override {
    // The lock lives in this description, which only the client will have: by its mapping, in the end.
    os::Fd token = fds_.control.reopen(O_RDWR);
    os::lock_byte(token, client);
    surroundings_.outbox.push_back(std::move(token));

    surroundings_.outbox.push_back(fds_.doorbell_push.duplicate());
    surroundings_.outbox.push_back(folder_.duplicate());
  }

  void hand_out_listener(proto::LinkId link) override {
    const std::string path = folder_.path() + "/" + proto::listener_name(link);
    ::unlink(path.c_str());
    surroundings_.outbox.push_back(os::listen_at(path, SOCK_STREAM));
  }

  void hand_out_view() override { surroundings_.outbox.push_back(fds_.control.reopen(O_RDONLY)); }

  void hand_out_memory(proto::MemoryId id, bool writable) override {
    surroundings_.outbox.push_back(fds_.memories.at(id).reopen(writable ? O_RDWR : O_RDONLY));
  }

  [[nodiscard]] bool has_memory(proto::MemoryId id) const override { return fds_.memories.contains(id); }

  void end() override {
    fds_.remove_from_store(token_);
    ::shutdown(fds_.doorbell.get(), SHUT_RDWR);
    surroundings_.folder.remove_session(std::to_string(token_));
  }

 private:
  void hear_doorbell() {
    os::Packet rings = os::receive_packet(fds_.doorbell, 4096);
    const bool broken = rings.kind == os::Packet::Kind::closed || !rings.fds.empty();
    if (!rings.fds.empty()) surroundings_.janitor.dispose(std::move(rings.fds));
    surroundings_.on_doorbell(token_, broken);
  }

  Surroundings& surroundings_;
  std::uint64_t token_;
  SessionFds fds_;
  os::Mapping control_;
  os::Mapping state_;
  os::Fd folder_;
  EventSource doorbell_source_;
};

}  // namespace

std::unique_ptr<core::SessionHost> LinuxHost::create_session() {
  std::uint64_t token = 0;
  os::check(os::restarting([&] { return ::getrandom(&token, sizeof token, 0); }), "draw a random number");
  os::SocketPair doorbell = os::stream_pair();
  auto session =
      std::make_unique<LinuxSession>(surroundings_, token,
                                     SessionFds{os::create_memfd("shmbroker-state", core::state_size),
                                                os::create_memfd("shmbroker-control", proto::control_size),

                                                std::move(doorbell.first), std::move(doorbell.second)});
  try {
    session->store();
  } catch (const std::system_error&) {
    session->end();
    throw;
  }
  return session;
}

void LinuxHost::log(core::Severity severity, const std::string& line, const core::Subject& subject) {
  io::log(severity, line, subject);
}

core::Service LinuxHost::service() const {
  core::Service service = find_service();
  service.config_file = config_file_;
  service.config_fault = config_fault_;
  return service;
}

void LinuxHost::note_config(const std::optional<std::filesystem::path>& file,
                            const std::optional<std::string>& fault) {
  config_file_ = file ? std::optional(file->string()) : std::nullopt;
  config_fault_ = fault ? std::optional(one_line(*fault)) : std::nullopt;
}

std::vector<std::unique_ptr<core::SessionHost>> LinuxHost::recover(std::map<std::string, os::Fd> fds) {
  std::set<std::uint64_t> tokens;
  for (const auto& [name, fd] : fds) {
    std::uint64_t token = 0;
    if (std::from_chars(name.data(), name.data() + name.size(), token).ec == std::errc{})
      tokens.insert(token);
  }
  std::vector<std::unique_ptr<core::SessionHost>> sessions;
  std::set<std::string> folders;
  for (const std::uint64_t token : tokens) {
    SessionFds set;
    for (proto::MemoryId id = 0; id < proto::max_memories; ++id) {
      if (fds.contains(memory_name(token, id))) set.memories[id];
    }
    bool whole = true;
    set.each(token, [&](const std::string& name, os::Fd& fd) {
      fd = std::move(fds[name]);
      whole = whole && fd;
    });
    if (whole) {
      sessions.push_back(std::make_unique<LinuxSession>(surroundings_, token, std::move(set)));
      folders.insert(std::to_string(token));
    } else {
      set.remove_from_store(token);
    }
  }
  surroundings_.folder.remove_sessions_except(folders);
  return sessions;
}

}  // namespace shmbroker::io
