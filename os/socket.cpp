#include "os/socket.hpp"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cstring>

namespace shmbroker::os {
namespace {

/// A socket address. A path too long for one is reached through a descriptor of its folder.
class Address {
 public:
  explicit Address(const std::filesystem::path& path) {
    std::string text = path.string();
    if (text.size() >= sizeof address_.sun_path && path.has_parent_path()) {
      folder_.reset(check(::open(path.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC),
                          "open the socket's folder"));
      text = folder_.path() + "/" + path.filename().string();
    }
    if (text.size() >= sizeof address_.sun_path) {
      errno = ENAMETOOLONG;
      throw_errno("address the socket");
    }
    address_.sun_family = AF_UNIX;
    text.copy(static_cast<char*>(address_.sun_path), text.size());
  }

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  static constexpr socklen_t size = sizeof(sockaddr_un);

 private:
  Fd folder_;
  sockaddr_un address_{};
};

Fd new_socket(int type) {
  return Fd(check(::socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket"));
}

struct alignas(cmsghdr) FdSpace {
  std::array<char, CMSG_SPACE(max_packet_fds * sizeof(int))> bytes{};
};

std::vector<Fd> take_fds(msghdr& header) {
  std::vector<Fd> fds;
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (std::size_t at = 0; at < part->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
      fds.emplace_back(fd);
    }
  }
  return fds;
}

}  // namespace

Fd listen_at(const std::filesystem::path& path, int type) {
  Fd socket = new_socket(type);
  check(::bind(socket.get(), Address(path).get(), Address::size), "bind the socket");
  check(::chmod(path.c_str(), 0666), "open the socket to its clients");
  check(::listen(socket.get(), SOMAXCONN), "listen");
  return socket;
}

Fd connect_to(const std::filesystem::path& path) {
  Fd socket = new_socket(SOCK_SEQPACKET);
  check(::connect(socket.get(), Address(path).get(), Address::size), "connect");
  return socket;
}

SocketPair stream_pair() {
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "create a socket pair");
  return {Fd(ends[0]), Fd(ends[1])};
}

int send_packet(const Fd& socket, std::string_view text, std::span<const Fd> fds) noexcept {
  iovec body{.iov_base = const_cast<char*>(text.data()), .iov_len = text.size()};
  msghdr header{};
  header.msg_iov = &body;
  header.msg_iovlen = 1;
  FdSpace space;
  if (!fds.empty()) {
    static_assert(sizeof(Fd) == sizeof(int));
    header.msg_control = space.bytes.data();
    header.msg_controllen = CMSG_SPACE(fds.size_bytes());
    auto* part = reinterpret_cast<cmsghdr*>(space.bytes.data());
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS;
    part->cmsg_len = CMSG_LEN(fds.size_bytes());
    std::memcpy(CMSG_DATA(part), static_cast<const void*>(fds.data()), fds.size_bytes());
  }
  const auto sent = restarting([&] { return ::sendmsg(socket.get(), &header, MSG_DONTWAIT | MSG_NOSIGNAL); });
  return sent < 0 ? errno : 0;
}

Packet receive_packet(const Fd& socket, std::size_t max_size) {
  Packet packet{.text = std::string(max_size, '\0')};
  iovec body{.iov_base = packet.text.data(), .iov_len = max_size};
  FdSpace space;
  msghdr header{};
  header.msg_iov = &body;
  header.msg_iovlen = 1;
  header.msg_control = space.bytes.data();
  header.msg_controllen = space.bytes.size();
  const auto receive = [&] { return ::recvmsg(socket.get(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC); };
  auto size = restarting(receive);
  // A peer that closes with input unread raises ECONNRESET once, ahead of its last words.
  if (size < 0 && errno == ECONNRESET) size = restarting(receive);
  if (size < 0) return {.kind = errno == EAGAIN ? Packet::Kind::none_yet : Packet::Kind::closed};

  packet.fds = take_fds(header);
  packet.text.resize(static_cast<std::size_t>(size));
  if (size == 0) {
    packet.kind = Packet::Kind::closed;
  } else if ((header.msg_flags & MSG_TRUNC) != 0) {
    packet.kind = Packet::Kind::too_long;
  } else {
    packet.kind = (header.msg_flags & MSG_CTRUNC) != 0 ? Packet::Kind::fds_dropped : Packet::Kind::whole;
  }
  return packet;
}

bool has_unread_output(const Fd& socket) noexcept {
  int pending = 0;
  // The kernel keeps one byte on the account while it frees a packet; a queued packet counts hundreds.
  return ::ioctl(socket.get(), SIOCOUTQ, &pending) == 0 && pending > 1;
}

Credentials peer_credentials(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  check(::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size), "identify the peer");
  Credentials credentials{.uid = peer.uid, .pid = static_cast<std::uint32_t>(peer.pid)};

  size = 0;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, nullptr, &size) < 0 && errno == ERANGE) {
    credentials.groups.resize(size / sizeof(gid_t));
    check(::getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, credentials.groups.data(), &size),
          "read the peer's groups");
  }
  credentials.groups.push_back(peer.gid);
  return credentials;
}

}  // namespace shmbroker::os
