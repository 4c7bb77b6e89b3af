// Which channels a configuration names, and how each travels. docs/transports.md is the reference.
#pragma once

#include <chrono>
#include <map>

#include "client/base/options.hpp"
#include "client/network/socket.hpp"

namespace shmbroker::detail {

/// One sub-channel, as it was written.
struct SocketConfig {
  Transport transport = Transport::shmem;
  bool names_transport = false;  // somebody has chosen it
  bool is_copy = false;          // numSockets has added it
  std::optional<transports::SocketType> type{};
  std::optional<bool> binds{};
  std::string address{};
  std::optional<std::uint64_t> send_buffer{};
  std::optional<std::uint64_t> receive_buffer{};
  int send_kernel_buffer = 0;
  int receive_kernel_buffer = 0;
  Timeout send_timeout = Timeout::never();
  Timeout receive_timeout = Timeout::never();
  std::chrono::seconds rate_logging{0};
  Timeout linger = Timeout::never();
  Timeout connect_timeout = std::chrono::seconds(10);
  std::chrono::seconds keep_alive{30};
  std::uint64_t max_size = std::uint64_t{1} << 30U;
  bool end_marker = false;
  std::optional<Link> link{};
  std::optional<Wait> wait{};
  std::optional<bool> lossy{};
  std::optional<std::uint64_t> senders{};
  std::optional<std::uint64_t> redeliver{};
};

struct ChannelConfig {
  Transport transport = Transport::shmem;
  bool names_transport = false;
  std::map<std::string, std::vector<SocketConfig>, std::less<>> channels{};

  [[nodiscard]] std::span<const SocketConfig> find(std::string_view channel) const;
  [[nodiscard]] bool is_network_only() const;
};

constexpr auto socket_types = proto::spellings("push", "pull", "pub", "sub", "req", "rep", "pair");

/// From the options and the environment. Throws proto::Refusal.
ChannelConfig load_channel_config(const Given<SessionOptions>& given, const LogHandler& warn);

}  // namespace shmbroker::detail
