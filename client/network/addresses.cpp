#include "client/network/addresses.hpp"

#include <ifaddrs.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "client/network/socket_fields.hpp"
#include "proto/text.hpp"

namespace shmbroker::detail {
namespace {

using proto::quote;
using proto::refuse;
using transports::Address;

std::string to_number(const sockaddr* address) {
  std::array<char, NI_MAXHOST> host{};
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  return ::getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) == 0 ? host.data()
                                                                                                 : "";
}

/// The name and number of each address of this machine, IPv4 first.
std::vector<std::pair<std::string, std::string>> own_addresses() {
  std::vector<std::pair<std::string, std::string>> all;
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return all;
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> owned(first, &::freeifaddrs);
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* next = first; next != nullptr; next = next->ifa_next) {
      if (next->ifa_addr != nullptr && next->ifa_addr->sa_family == family)
        all.emplace_back(next->ifa_name, to_number(next->ifa_addr));
    }
  }
  return all;
}

std::string look_up(const std::string& host, bool binds) {
  if (host == "*" || host == "0.0.0.0") return binds ? "0.0.0.0" : "127.0.0.1";
  for (const auto& [interface, number] : binds ? own_addresses() : decltype(own_addresses())()) {
    if (interface == host) return number;
  }
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0 || first == nullptr)
    refuse(Errc::unreachable, "cannot find the host ", quote(host), " (", ::gai_strerror(error),
           "); correct its name, or give its number");
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owned(first, &::freeaddrinfo);
  for (const addrinfo* next = first; next != nullptr; next = next->ai_next) {
    if (next->ai_family == AF_INET) return to_number(next->ai_addr);
  }
  return to_number(first->ai_addr);
}

Address resolve(std::string_view text, const SocketConfig& socket) {
  std::optional<bool> binds = socket.binds;
  if (text.find_first_of("@+>") == 0) {
    binds = text.front() == '@';
    text.remove_prefix(1);
  }
  if (!binds && (socket.transport != Transport::shmem || socket.type == transports::SocketType::pair))
    refuse(Errc::invalid_argument,
           "it has no method; add method=bind at one end and method=connect at the other");
  const std::size_t colon = std::min(text.find("://"), text.size());
  Address address{std::string(text.substr(0, colon)),
                  std::string(text.substr(std::min(colon + 3, text.size()))), "", binds.value_or(false)};
  const bool has_port = address.scheme == "tcp" || address.scheme == "verbs";
  if ((!has_port && address.scheme != "ipc" && address.scheme != "inproc") || address.place.empty())
    refuse(Errc::invalid_argument, "the address ", quote(text),
           " is not tcp://HOST:PORT, ipc://PATH, inproc://NAME or verbs://HOST:PORT; correct it");
  if (!has_port) return address;

  const std::size_t last = address.place.rfind(':');
  const std::string_view port = std::string_view(address.place).substr(last + 1);
  std::uint16_t number = 0;
  if (last == std::string::npos ||
      std::from_chars(port.data(), port.data() + port.size(), number).ptr != port.data() + port.size() ||
      number == 0)
    refuse(Errc::invalid_argument, "the address ", quote(text),
           " has no port from 1 to 65535; write HOST:PORT");
  address.port = std::to_string(number);
  const bool bracketed = address.place.starts_with('[') && last > 2;
  const std::string host = bracketed ? address.place.substr(1, last - 2) : address.place.substr(0, last);
  address.place = look_up(host, address.binds);
  if (!address.binds && host.find(':') == std::string::npos &&
      host.find_first_not_of("0123456789.*") != std::string::npos)
    address.host_name = host;
  return address;
}

}  // namespace

std::vector<Address> resolve_addresses(const SocketConfig& socket) {
  std::vector<Address> addresses;
  for (const std::string_view text : split_at(socket.address, ",;"))
    addresses.push_back(resolve(text, socket));
  return addresses;
}

std::string meeting_name(const Address& address) {
  if (address.scheme == "inproc") return proto::text(address.text(), " of pid ", ::getpid());
  if (address.scheme == "ipc")
    return "ipc://" + (address.place.starts_with('@')
                           ? address.place
                           : std::filesystem::absolute(address.place).lexically_normal().string());
  const auto own = own_addresses();
  if (address.place != "0.0.0.0" && address.place != "::" && !address.place.starts_with("127.") &&
      std::ranges::count(own, address.place, &std::pair<std::string, std::string>::second) == 0) {
    refuse(Errc::invalid_argument, "shmem cannot reach ", address.text(),
           " on another machine; give it transport=zeromq, which is FairMQ's default, or nanomsg or ofi");
  }
  return address.scheme + "://*:" + address.port;
}

}  // namespace shmbroker::detail
