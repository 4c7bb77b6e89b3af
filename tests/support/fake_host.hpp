// The core's Host with no process or socket: plain memory, a clock that the test moves, and deaths that it
// declares.
#pragma once

#include <sys/mman.h>

#include <cstring>
#include <functional>
#include <set>

#include "core/broker.hpp"
#include "core/config.hpp"

namespace testing {

namespace core = shmbroker::core;
namespace proto = shmbroker::proto;

/// Zeroed, and backed only where it is touched.
class SparseMemory {
 public:
  explicit SparseMemory(std::size_t size)
      : bytes_(static_cast<std::byte*>(::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
               size) {}
  SparseMemory(const SparseMemory&) = delete;
  SparseMemory& operator=(const SparseMemory&) = delete;
  ~SparseMemory() { ::munmap(bytes_.data(), bytes_.size()); }

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  void discard(core::Extent extent) const { std::memset(&bytes_[extent.offset], 0, extent.size); }

 private:
  std::span<std::byte> bytes_;
};

/// What outlives a daemon.
struct FakeKernelObjects {
  SparseMemory control{proto::control_size};
  SparseMemory state{core::state_size};
  std::set<proto::ClientId> alive;
  std::set<proto::MemoryId> memories;
  bool has_huge_pool = false;
  std::uint64_t page_size = proto::page_size;
  core::ExtentSet discarded;                 // of the payload
  core::ExtentSet freed;                     // as by the kernel: the pages that one call covered whole
  std::function<void()> on_discard = [] {};  // a test may make it throw
  bool ended = false;
};

class FakeSession final : public core::SessionHost {
 public:
  FakeSession(std::uint64_t token, FakeKernelObjects& objects) : token_(token), objects_(objects) {}

  [[nodiscard]] std::uint64_t token() const override { return token_; }
  [[nodiscard]] proto::Control control() const override {
    return proto::Control(objects_.control.bytes().data());
  }
  [[nodiscard]] std::span<std::byte> state() const override { return objects_.state.bytes(); }
  [[nodiscard]] std::uint64_t page_size() const override { return objects_.page_size; }
  void discard(core::Memory memory, core::Extent extent) override {
    objects_.on_discard();
    if (memory != core::Memory::payload)
      return (memory == core::Memory::state ? objects_.state : objects_.control).discard(extent);
    objects_.discarded.add(extent);
    const std::uint64_t begin = proto::round_up(extent.offset, page_size());
    const std::uint64_t end = extent.end() / page_size() * page_size();
    if (begin < end) objects_.freed.add({begin, end - begin});
  }
  [[nodiscard]] bool is_alive(proto::ClientId client) const override {
    return objects_.alive.contains(client);
  }
  void create_bell(proto::EndpointId /*endpoint*/) override {}
  void ring(proto::ClientId /*client*/, proto::EndpointId /*endpoint*/, proto::Bell /*bell*/) override {}
  void hand_out_membership(proto::ClientId client) override { objects_.alive.insert(client); }
  void hand_out_listener(proto::LinkId /*link*/) override {}
  void hand_out_view() override {}
  void hand_out_memory(proto::MemoryId /*id*/, bool /*writable*/) override {}
  void create_memory(proto::MemoryId id, std::uint64_t /*size*/, bool pooled) override {
    if (pooled && !objects_.has_huge_pool)
      throw std::system_error(ENOMEM, std::generic_category(), "cannot reserve huge pages");
    objects_.memories.insert(id);
  }
  [[nodiscard]] bool has_memory(proto::MemoryId id) const override { return objects_.memories.contains(id); }
  void remove_memory(proto::MemoryId id) override { objects_.memories.erase(id); }
  void end() override { objects_.ended = true; }

 private:
  std::uint64_t token_;
  FakeKernelObjects& objects_;
};

inline core::Machine fake_machine() {
  return {.memory = std::uint64_t{128} << 30U, .fds = 65536, .find_user = [](const std::string& name) {
            return name == "daq" || name == "1500" ? std::optional<std::uint32_t>(1500) : std::nullopt;
          }};
}

class FakeNode final : public core::Host {
 public:
  FakeNode() { restart(); }

  [[nodiscard]] core::TimePoint now() const override { return time; }
  std::unique_ptr<core::SessionHost> create_session() override {
    const std::uint64_t token = sessions.size() + 1;
    return std::make_unique<FakeSession>(token, sessions[token]);
  }
  void log(core::Severity /*severity*/, const std::string& line, const core::Subject& /*subject*/) override {
    lines.push_back(line);
  }
  [[nodiscard]] core::Service service() const override { return {.manager = "system"}; }

  /// A new daemon, with what the last one had committed.
  void restart() {
    broker.reset();
    broker = std::make_unique<core::Broker>(*this, core::parse_config("", fake_machine()).limits, 999);
    std::vector<std::unique_ptr<core::SessionHost>> hosts;
    for (auto& [token, objects] : sessions) {
      if (!objects.ended) hosts.push_back(std::make_unique<FakeSession>(token, objects));
    }
    broker->registry().restore(std::move(hosts));
  }

  /// Lets a second pass, and runs turns until none is due. Returns how many that took, or throws past `most`.
  int settle(int most = 1000) {
    time += std::chrono::seconds(1);
    int turns = 0;
    for (; broker->registry().next_due().value_or(core::TimePoint::max()) <= time; ++turns) {
      if (turns == most) throw std::logic_error("the daemon does not come to rest");
      broker->registry().run_due();
    }
    return turns;
  }

  proto::Reply ask(core::Caller& caller, const proto::Request& request) {
    caller.greeted = true;
    for (++last_request_;; settle()) {
      if (auto reply = broker->handle(caller, {last_request_, request})) return *reply;
    }
  }

  [[nodiscard]] proto::Control control(const core::Caller& member) {
    return proto::Control(sessions.at(member.member->session).control.bytes().data());
  }

  /// Posts a Want as the SDK would, and returns the first ticket of the lease.
  proto::TicketId lease(const core::Caller& member, proto::EndpointId endpoint, std::uint64_t size) {
    proto::EndpointSlot& slot = control(member).endpoint(endpoint);
    slot.want = proto::Want{size, 0, slot.answer.count % 16, proto::Urgency::waiting}.pack();
    broker->doorbell(member.member->session);
    slot.want = 0;
    return slot.answer.first_ticket;
  }

  void kill(const core::Caller& member) {
    sessions.at(member.member->session).alive.erase(member.member->client);
    broker->hang_up(member);
  }

  core::TimePoint time{std::chrono::hours(1)};
  std::map<std::uint64_t, FakeKernelObjects> sessions;
  std::vector<std::string> lines;
  std::unique_ptr<core::Broker> broker;

 private:
  std::uint64_t last_request_ = 0;
};

}  // namespace testing
