// What a Session shares with its network endpoints: the configuration, the interrupt, and the client, which
// joins the session when it is first needed.
#pragma once

#include <map>
#include <mutex>

#include "client/member/client.hpp"
#include "client/network/channel_config.hpp"
#include "client/network/session_log.hpp"
#include "client/network/socket.hpp"

namespace shmbroker::detail {

class Membership final : public transports::Host {
 public:
  Membership(std::string_view name, const Given<SessionOptions>& given);
  ~Membership() override;

  [[nodiscard]] const std::string& name() const { return join_.session; }
  [[nodiscard]] const ChannelConfig& config() const { return config_; }
  [[nodiscard]] const std::shared_ptr<SessionLog>& log() const { return log_; }
  /// Waits for the daemon the first time.
  Client& client();
  os::Fd anchor();

  /// From the session if it is joined, else private. `shortage` says why it timed out.
  Result<Message> allocate(std::size_t size, std::size_t alignment, Timeout timeout, std::string& shortage);
  [[nodiscard]] std::uint64_t counter(Counter which) const;

  /// It has a descriptor only once a network endpoint has asked.
  const Interruption& interruption();
  void interrupt() noexcept;
  void resume() noexcept;

  /// The two ends of a pair in one process share their socket.
  std::shared_ptr<transports::Socket> pair_socket(
      const std::string& key, const std::function<std::shared_ptr<transports::Socket>()>& open);

  Result<Message> allocate_landing(std::size_t size, Timeout timeout) override;
  Message allocate_private(std::size_t size) override;
  Message wrap(std::span<std::byte> bytes, bool writable, void* context, Free free) override;
  void* context_of(const Message& message, Free free) override;
  void disown(Message& message) noexcept override;
  std::weak_ptr<const os::Area> find_area(const std::byte* byte) override { return detail::find_area(byte); }
  void count_copy(std::uint64_t bytes) noexcept override;

 private:
  proto::Join join_;
  SessionOptions options_;  // those that a Client reads
  std::shared_ptr<SessionLog> log_;
  ChannelConfig config_;
  std::mutex joining_;
  std::atomic<Client*> client_{nullptr};
  std::atomic<bool> interrupted_{false};
  std::mutex mutex_;
  std::unique_ptr<Interruption> owned_interruption_;
  std::atomic<Interruption*> interruption_{nullptr};
  std::map<std::string, std::weak_ptr<transports::Socket>> pairs_;
  std::atomic<std::uint64_t> copies_{0};
  std::atomic<std::uint64_t> copied_bytes_{0};
};

}  // namespace shmbroker::detail
