// Unix sockets that carry packets, descriptors and the peer's identity. No call here blocks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/fd.hpp"

namespace shmbroker::os {

/// A listener of `type` (SOCK_SEQPACKET or SOCK_STREAM) that admits whoever can reach `path`.
Fd listen_at(const std::filesystem::path& path, int type);

/// A SOCK_SEQPACKET connection. Throws EAGAIN while the listener's backlog is full.
Fd connect_to(const std::filesystem::path& path);

struct SocketPair {
  Fd first;
  Fd second;
};
SocketPair stream_pair();

/// Returns 0, or the errno.
int send_packet(const Fd& socket, std::string_view text, std::span<const Fd> fds = {}) noexcept;

struct Packet {
  enum class Kind : std::uint8_t { whole, none_yet, closed, too_long, fds_dropped };
  Kind kind = Kind::none_yet;
  std::string text{};
  std::vector<Fd> fds{};
};
constexpr std::size_t max_packet_fds = 253;  // the kernel's SCM_MAX_FD
Packet receive_packet(const Fd& socket, std::size_t max_size);

/// Whether the peer has yet to read something that was sent on `socket`.
bool has_unread_output(const Fd& socket) noexcept;

struct Credentials {
  std::uint32_t uid = 0;
  std::uint32_t pid = 0;  // 0 if the peer is outside our PID namespace
  std::vector<std::uint32_t> groups{};
};
Credentials peer_credentials(const Fd& socket);

}  // namespace shmbroker::os
