#include "client/api/routes.hpp"

#include <shmbroker/config_file.hpp>

#include "client/channel/broadcast_sender.hpp"
#include "client/channel/link_receiver.hpp"
#include "client/channel/requester.hpp"
#include "client/channel/spread.hpp"
#include "client/memory/local.hpp"
#include "client/network/addresses.hpp"
#include "client/network/mismatch.hpp"
#include "client/network/network_ends.hpp"

namespace shmbroker::detail {
namespace {

using proto::name_of;
using proto::refuse;
using proto::Role;
using transports::SocketType;

/// Of messages of any size, in private memory, so it is lower than a queue's of handles.
constexpr std::uint64_t default_network_buffer = 100;

/// One way that an endpoint's messages take.
struct Route {
  const SocketConfig& socket;
  std::optional<transports::Address> address;
  SocketType type;
  proto::Open request;  // the options of both the program and the configuration
  Wait wait;
  bool in_order;
};

Pattern pattern_of(SocketType type) {
  if (type == SocketType::pub || type == SocketType::sub) return Pattern::broadcast;
  return type == SocketType::req || type == SocketType::rep ? Pattern::request : Pattern::queue;
}

SocketType type_for(const SocketConfig& socket, const proto::Open& request) {
  const bool sends = request.role == Role::sender;
  if (!socket.type)
    return static_cast<SocketType>(2 * static_cast<int>(request.pattern.value_or(Pattern::queue)) +
                                   (sends ? 0 : 1));
  const auto index = static_cast<std::size_t>(*socket.type);
  if (socket.type != SocketType::pair && (index % 2 == 0) != sends) {
    refuse(Errc::conflict, "its type is ", socket_types.at(index), ", which cannot ",
           sends ? "send" : "receive", "; make it ", socket_types.at(index ^ 1U));
  }
  if (request.pattern && request.pattern != pattern_of(*socket.type)) {
    refuse(Errc::conflict, "its type ", socket_types.at(index), " conflicts with the program's pattern ",
           name_of(*request.pattern), "; make it ",
           socket_types.at(2 * static_cast<std::size_t>(*request.pattern) + (sends ? 0 : 1)));
  }
  return *socket.type;
}

std::vector<Route> plan(const Membership& session, Role role, std::string_view channel,
                        const Given<ChannelOptions>& given) {
  static const SocketConfig unconfigured;
  std::span<const SocketConfig> sockets = session.config().find(channel);
  if (sockets.empty() && session.config().transport != Transport::shmem) {
    refuse(Errc::not_found, "the configuration does not name it, and the transport ",
           name_of(session.config().transport), " needs an address; add the channel");
  }
  if (sockets.empty()) sockets = {&unconfigured, 1};
  if (const auto index = given[&ChannelOptions::sub_channel]) {
    if (*index >= sockets.size())
      refuse(Errc::not_found, "it has no sub-channel ", *index, ", but ", sockets.size(),
             "; count from 0, or configure more sockets");
    sockets = sockets.subspan(*index, 1);
  }

  std::vector<Route> routes;
  for (const SocketConfig& socket : sockets) {
    if (socket.is_copy && sockets.size() > 1) continue;  // it would only repeat another
    proto::Open request = to_open(role, channel, given);
    const SocketType type = type_for(socket, request);
    if (socket.type) request.pattern = pattern_of(type);
    if (!request.lossy && role == Role::receiver) request.lossy = socket.lossy;
    request.default_link = socket.link;
    request.default_senders = socket.senders;
    request.default_redeliver = socket.redeliver;
    request.default_capacity = role == Role::sender ? socket.send_buffer : socket.receive_buffer;
    const Wait wait = given[&ChannelOptions::wait].value_or(socket.wait.value_or(Wait::adaptive));
    const bool in_order = given[&ChannelOptions::in_order].value_or(false);
    const std::vector<transports::Address> addresses = resolve_addresses(socket);
    for (const transports::Address& address : addresses)
      routes.push_back({socket, address, type, request, wait, in_order});
    if (!addresses.empty()) continue;
    if (socket.transport != Transport::shmem || type == SocketType::pair)
      refuse(Errc::invalid_argument, "it has no address; add one, such as address=tcp://127.0.0.1:5555");
    routes.push_back({socket, std::nullopt, type, request, wait, in_order});
  }
  if (std::ranges::any_of(routes, [&](const Route& route) {
        return pattern_of(route.type) != pattern_of(routes.front().type);
      }))
    refuse(Errc::conflict,
           "its sockets are of different patterns; give them one type, or open each by `sub_channel`");
  if (routes.size() > 1 && role == Role::receiver && given[&ChannelOptions::marks].value_or(false))
    refuse(Errc::conflict, "each of its sockets has marks of its own; open each by `sub_channel`");
  if (routes.size() > 1 && routes.front().in_order)
    refuse(Errc::conflict, "each of its sockets has an order of its own; open each by `sub_channel`");
  return routes;
}

/// The first option that needs shared memory and Capability::runs, or nothing.
std::string_view option_for_runs(const proto::Open& request) {
  if (request.marks.value_or(false)) return "marks";
  if (request.retain.value_or(0) != 0) return "`retain`";
  if (request.every.value_or(1) != 1) return "`every`";
  if (request.await_channel.value_or(false)) return "`await_channel`";
  if (request.buffer) return "`buffer`";
  if (request.transient.value_or(false)) return "`transient`";
  return request.tap && request.lossy == false ? "lossless taps" : "";
}

Opening open_in_memory(Client& client, const Route& route, const std::string& subject) {
  proto::Open request = route.request;
  if (const std::string_view option = option_for_runs(request); !option.empty())
    client.require_runs(subject, option);
  if (route.address) request.channel = meeting_name(*route.address);
  if (route.type == SocketType::pair)
    request.channel +=
        (request.role == Role::sender) == route.address->binds ? " from bind" : " from connect";
  if (route.in_order && (request.pattern.value_or(Pattern::queue) != Pattern::queue || request.tap))
    refuse(Errc::conflict, "`in_order` is for the senders and receivers of a queue; leave it out");
  if (route.in_order) request.pattern = Pattern::queue;
  Opening opening = open_endpoint(client, request, subject);
  opening.in_order = route.in_order;
  return opening;
}

NetworkPlan plan_network(const Route& route, const std::string& subject) {
  const SocketConfig& socket = route.socket;
  const proto::Open& request = route.request;
  if (request.redeliver.value_or(socket.redeliver.value_or(0)) != 0)
    refuse(Errc::conflict, "only shmem redelivers; give it transport=shmem, or leave `redeliver` out");
  if (const std::string_view option = option_for_runs(request); !option.empty())
    throw_needs_shmem(subject, option);
  if (route.in_order) throw_needs_shmem(subject, "`in_order`");
  if (request.tap && pattern_of(route.type) != Pattern::broadcast)
    throw_needs_shmem(subject, "taps on a queue or on requests");
  const bool lossy = socket.lossy.value_or(socket.transport == Transport::nanomsg &&
                                           pattern_of(route.type) == Pattern::broadcast);
  if (lossy && pattern_of(route.type) != Pattern::broadcast)
    refuse(Errc::conflict, "only pub and sub can be lossy; leave `lossy` out");
  if (request.lossy.value_or(request.tap) && !lossy)
    refuse(Errc::conflict,
           "the program wants a lossy receiver, and on a network the sender decides that; set lossy=true at "
           "both ends");
  if (request.capacity && (*request.capacity == 0 || *request.capacity > proto::max_capacity))
    refuse(Errc::invalid_argument, "capacity is ", *request.capacity, "; give it a value from 1 to ",
           proto::max_capacity);
  const auto buffer = [&](std::optional<std::uint64_t> configured) {
    return static_cast<int>(request.capacity.value_or(configured.value_or(default_network_buffer)));
  };
  return {.subject = subject,
          .transport = socket.transport,
          .pattern = pattern_of(route.type),
          .settings = {route.type, *route.address, buffer(socket.send_buffer), buffer(socket.receive_buffer),
                       socket.send_kernel_buffer, socket.receive_kernel_buffer, socket.max_size, lossy,
                       socket.keep_alive},
          .has_marker = (socket.end_marker || socket.transport == Transport::ofi) &&
                        pattern_of(route.type) != Pattern::request,
          .senders = request.senders.value_or(socket.senders.value_or(1)),
          .linger = socket.linger,
          .connect_timeout = socket.connect_timeout};
}

/// For the calls that take no time-out. A request waits mostly for its reply.
Timeout patience_of(const Route& route) {
  const bool sends = route.request.role == Role::sender && route.type != SocketType::req;
  return sends ? route.socket.send_timeout : route.socket.receive_timeout;
}

void start_logging(Pollable& end, const Route& route, const std::shared_ptr<SessionLog>& log) {
  const SocketConfig& socket = route.socket;
  if (socket.transport == Transport::shmem && route.address)
    watch_for_mismatch(end, socket, *route.address, log);
  if (socket.rate_logging.count() == 0) return;
  const std::string subject =
      proto::text(end.subject(), route.address ? proto::quote(route.address->text()) + ": " : "",
                  route.request.role == Role::sender ? "sends " : "receives ");
  end.keep_onlooker(log->log_rates(subject, end.odometer(), socket.rate_logging));
}

template <class Spread, class Open>
auto open_all(const Membership& session, Role role, std::string_view channel,
              const Given<ChannelOptions>& given, Open open) {
  about(session_subject(session.name()), [&] { proto::check_name(proto::NameOf::channel, channel); });
  const std::string subject =
      proto::text(session_subject(session.name()), "channel ", proto::quote(channel), ": ");
  return about(subject, [&] {
    std::vector<decltype(open(std::declval<Route>(), subject))> ends;
    std::chrono::nanoseconds patience = Timeout::never().span();
    for (const Route& route : plan(session, role, channel, given)) {
      start_logging(*ends.emplace_back(open(route, subject)), route, session.log());
      patience = std::min(patience, patience_of(route).span());
    }
    if (ends.size() > 1) ends.push_back(std::make_unique<Spread>(std::exchange(ends, {})));
    ends.front()->set_patience(patience);
    ends.front()->confirm();
    return std::move(ends.front());
  });
}

}  // namespace

std::unique_ptr<SenderImpl> open_sender(const std::shared_ptr<Membership>& session, std::string_view channel,
                                        const Given<ChannelOptions>& given) {
  const auto open = [&](const Route& route, const std::string& subject) -> std::unique_ptr<SenderImpl> {
    if (route.socket.transport != Transport::shmem)
      return std::make_unique<NetworkSender>(session, plan_network(route, subject));
    Client& client = session->client();
    const Opening opening = open_in_memory(client, route, subject);
    if (opening.opened.pattern == Pattern::broadcast)
      return std::make_unique<BroadcastSender>(client, opening, route.wait);
    if (opening.opened.pattern == Pattern::request)
      return std::make_unique<Requester>(client, opening, route.wait);
    return std::make_unique<QueueSender>(client, opening, route.wait);
  };
  return open_all<SpreadSender>(*session, Role::sender, channel, given, open);
}

std::unique_ptr<ReceiverImpl> open_receiver(const std::shared_ptr<Membership>& session,
                                            std::string_view channel, const Given<ChannelOptions>& given) {
  const auto open = [&](const Route& route, const std::string& subject) -> std::unique_ptr<ReceiverImpl> {
    const std::size_t alignment = given[&ChannelOptions::alignment].value_or(1);
    check_alignment(subject, alignment);
    if (route.socket.transport != Transport::shmem)
      return std::make_unique<NetworkReceiver>(session, plan_network(route, subject), alignment);
    Client& client = session->client();
    return std::make_unique<LinkReceiver>(client, open_in_memory(client, route, subject), route.wait,
                                          given[&ChannelOptions::framing].value_or(Framing::to_wake));
  };
  return open_all<SpreadReceiver>(*session, Role::receiver, channel, given, open);
}

}  // namespace shmbroker::detail

std::string shmbroker::channel_at(std::string_view address) {
  detail::SocketConfig socket;
  socket.address = address;
  return detail::about("", [&] {
    const std::vector<transports::Address> all = detail::resolve_addresses(socket);
    if (all.size() != 1)
      proto::refuse(Errc::invalid_argument, proto::quote(address), " is not one address; correct it");
    return detail::meeting_name(all.front());
  });
}
