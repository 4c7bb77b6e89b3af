#include "io/datagrams.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstring>

namespace shmbroker::io {

Datagrams::Datagrams(std::string_view path)
    : path_(path), socket_(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
  if (path_.starts_with('@')) path_.front() = '\0';
  const int room = 8 << 20;  // for a burst, while the reader is busy
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
}

int Datagrams::send(std::string_view text, const os::Fd& attached) const noexcept {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path_.size() >= sizeof address.sun_path) return ENAMETOOLONG;
  std::memcpy(static_cast<char*>(address.sun_path), path_.data(), path_.size());
  iovec body{.iov_base = const_cast<char*>(text.data()), .iov_len = text.size()};
  msghdr header{};
  header.msg_name = &address;
  header.msg_namelen = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path_.size());
  header.msg_iov = &body;
  header.msg_iovlen = 1;

  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> space{};
  if (const int fd = attached.get(); fd >= 0) {
    header.msg_control = space.data();
    header.msg_controllen = space.size();
    auto* part = reinterpret_cast<cmsghdr*>(space.data());
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS;
    part->cmsg_len = CMSG_LEN(sizeof fd);
    std::memcpy(CMSG_DATA(part), &fd, sizeof fd);
  }
  return os::restarting([&] { return ::sendmsg(socket_.get(), &header, MSG_NOSIGNAL); }) < 0 ? errno : 0;
}

}  // namespace shmbroker::io
