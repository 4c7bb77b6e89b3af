#include "client/network/ofi/descriptors.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>
#include <fstream>

#include "os/inheritance.hpp"

namespace shmbroker::transports::ofi {
namespace {

/// The descriptor, and at any depth the members of one that is an epoll.
std::vector<int> family_of(int wait_fd) {
  std::vector<int> fds{wait_fd};
  for (std::size_t next = 0; next < fds.size(); ++next) {
    std::ifstream facts("/proc/thread-self/fdinfo/" + std::to_string(fds[next]));
    for (std::string word; facts >> word;) {
      if (word == "tfd:") facts >> fds.emplace_back();
    }
  }
  return fds;
}

int domain_of(int fd) {
  int domain = AF_UNSPEC;
  socklen_t size = sizeof domain;
  ::getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size);
  return domain;
}

bool is_on_network(int fd) { return domain_of(fd) == AF_INET || domain_of(fd) == AF_INET6; }

/// The other end of a socket pair, or -1. This end is given a name of the kernel's choice to be known by.
int partner_of(int fd) {
  sockaddr_un own{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t own_size = sizeof own;
  if (domain_of(fd) != AF_UNIX || ::bind(fd, reinterpret_cast<sockaddr*>(&own), sizeof own.sun_family) != 0 ||
      ::getsockname(fd, reinterpret_cast<sockaddr*>(&own), &own_size) != 0)
    return -1;
  int partner = -1;
  const auto consider = [&](int other) {
    sockaddr_un peer{};
    socklen_t size = sizeof peer;
    if (partner < 0 && ::getpeername(other, reinterpret_cast<sockaddr*>(&peer), &size) == 0 &&
        size == own_size && std::memcmp(&peer, &own, size) == 0)
      partner = other;
  };
  consider(fd + 1);
  if (partner < 0) os::each_open_fd(consider);
  return partner;
}

}  // namespace

std::vector<os::Claim> claim_queue(int wait_fd) {
  std::vector<os::Claim> claims;
  for (const int member : family_of(wait_fd)) {
    for (const int fd : {member, partner_of(member)}) {
      if (::fcntl(fd, F_SETFD, FD_CLOEXEC) == 0) claims.emplace_back(fd);
    }
  }
  return claims;
}

void guard_sockets(int wait_fd) {
  for (const int fd : family_of(wait_fd)) {
    ::fcntl(fd, F_SETFD, FD_CLOEXEC);
    if (is_on_network(fd)) ::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_NONBLOCK);
  }
}

std::size_t shut_sockets(int wait_fd) {
  std::size_t count = 0;
  for (const int fd : family_of(wait_fd)) {
    if (!is_on_network(fd)) continue;
    ::shutdown(fd, SHUT_RDWR);
    ++count;
  }
  return count;
}

}  // namespace shmbroker::transports::ofi
