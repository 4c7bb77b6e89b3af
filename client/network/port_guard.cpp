#include "client/network/port_guard.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <fstream>

namespace shmbroker::detail {
namespace {

os::Fd bind_quietly(const char* host, const char* port) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  addrinfo* found = nullptr;
  if (::getaddrinfo(host, port, &hints, &found) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> place(found, ::freeaddrinfo);
  os::cover_standard_fds();
  os::Fd socket(::socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (place->ai_family == AF_INET6) ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
  if (::bind(socket.get(), place->ai_addr, place->ai_addrlen) != 0) socket.reset();
  return socket;
}

bool is_in_local_range(const std::string& port) {
  int first = 0;
  int last = 0;
  std::ifstream("/proc/sys/net/ipv4/ip_local_port_range") >> first >> last;
  return first <= std::stoi(port) && std::stoi(port) <= last;
}

}  // namespace

bool is_port_taken(const transports::Address& address) {
  errno = 0;
  return !bind_quietly(address.place.c_str(), address.port.c_str()) && errno == EADDRINUSE;
}

os::Fd guard_port(const transports::Address& address) {
  if (address.binds || address.scheme != "tcp" || !is_in_local_range(address.port) ||
      !bind_quietly(address.place.c_str(), "0"))
    return {};
  // A peer that already listens on every IPv4 address leaves only the other family.
  os::Fd guard = bind_quietly("127.255.255.254", address.port.c_str());
  return guard ? std::move(guard) : bind_quietly("::", address.port.c_str());
}

}  // namespace shmbroker::detail
