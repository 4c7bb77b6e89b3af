#include <shmbroker/node.hpp>

#include "client/api/census.hpp"
#include "client/api/usable.hpp"
#include "client/base/errors.hpp"
#include "client/base/options.hpp"
#include "client/member/client.hpp"
#include "os/mapping.hpp"

namespace shmbroker {

using detail::usable;

namespace {

using detail::about;

/// Checks the name, and puts it in front of whatever goes wrong.
template <class Call>
void about_session(std::string_view name, Call call) {
  about("", [&] { proto::check_name(proto::NameOf::session, name); });
  about(detail::session_subject(name), call);
}

void report(detail::Connection& connection, const proto::Describe& request, detail::InfoSink& sink) {
  auto response = connection.call(request);
  const os::Mapping view =
      response.fds.empty() ? os::Mapping() : os::Mapping(response.fds.front(), os::Access::read_only);
  if (view.bytes().size() < proto::control_size)
    proto::refuse(Errc::protocol_error, "the daemon's reply lacks the control memory");
  response.fds.clear();
  response.no_forks.unlock();

  const os::Uncancellable whole;
  const SessionInfo info = detail::take_census(response.body, proto::Control(view.bytes().data()));
  sink.add(info);
  for (const ClientInfo& client : info.clients) sink.add(client);
  for (const ChannelInfo& channel : info.channels) sink.add(channel);
  for (const WaiterInfo& waiter : info.waiters) sink.add(waiter);
  for (const EndpointInfo& endpoint : info.endpoints) sink.add(endpoint);
  for (const auto* memories : {&info.segments, &info.regions}) {
    for (const MemoryInfo& memory : *memories) sink.add(memory);
  }
}

}  // namespace

Node Node::connect(const NodeOptions& options, std::size_t options_size) {
  const detail::Given given(options, options_size);
  Node node;
  node.impl_ = about("", [&] {
    return new detail::Connection(given[&NodeOptions::socket], given[&NodeOptions::connect_timeout]);
  });
  return node;
}

Node::Node(Node&& other) noexcept : impl_(std::exchange(other.impl_, nullptr)) {}

Node& Node::operator=(Node&& other) noexcept {
  Node old(std::move(other));
  std::swap(impl_, old.impl_);
  return *this;
}

Node::~Node() { detail::destroy(impl_); }

void Node::inspect_node(detail::InfoSink& sink) {
  const proto::Report report = about("", [&] { return usable(impl_).call(proto::Survey{}).body; });
  sink.add(NodeSummary{report.release, report.keeps_state, report.manager, report.store_size,
                       report.config_file, report.config_fault});
  for (const proto::QuotaFacts& quota : report.quotas)
    sink.add(QuotaInfo{quota.uid, quota.resource, quota.used, quota.limit, quota.is_individual});
}

void Node::inspect_all(detail::InfoSink& sink) {
  about("", [&] {
    const proto::Listing listing = usable(impl_).call(proto::List{}).body;
    for (const proto::SessionKey& key : listing.sessions) {
      try {
        report(*impl_, {key.name, key.uid}, sink);
      } catch (const proto::Refusal& refusal) {
        if (refusal.errc() != Errc::not_found) throw;  // it has ended since the listing
      }
    }
  });
}

void Node::inspect(std::string_view name, const std::optional<std::string>& owner, detail::InfoSink& sink) {
  about_session(name, [&] { report(usable(impl_), {std::string(name), detail::to_uid(owner)}, sink); });
}

void Node::create(std::string_view name, const SessionOptions& options, std::size_t options_size) {
  about_session(name, [&] {
    const detail::Given given(options, options_size);
    const proto::SessionSettings settings = detail::to_settings(given);
    // Only a client can prepare memory, and the session would end with it.
    std::unique_ptr<detail::Client, detail::Client::Drop> preparer;
    if (settings.memory.wants_prefault() || settings.memory.numa_nodes) {
      const SessionOptions own{.socket = usable(impl_).path(),
                               .on_progress = given[&SessionOptions::on_progress]};
      preparer.reset(new detail::Client(
          {.session = std::string(name), .settings = settings, .client_name = "create"}, {own, sizeof own}));
    }
    usable(impl_).call(proto::Create{std::string(name), settings});
  });
}

void Node::purge(std::string_view name, const PurgeOptions& options, std::size_t options_size) {
  const detail::Given given(options, options_size);
  about_session(name, [&] {
    const proto::Purge request{std::string(name), detail::to_uid(given[&PurgeOptions::owner]),
                               given[&PurgeOptions::force].value_or(false),
                               given[&PurgeOptions::dry_run].value_or(false), given[&PurgeOptions::retained]};
    if (request.retained) {
      proto::check_name(proto::NameOf::channel, *request.retained);
      const std::uint32_t known =
          usable(impl_).call(proto::Describe{request.session, request.owner}).body.capabilities;
      if ((known & static_cast<std::uint32_t>(proto::Capability::runs)) == 0)
        detail::throw_old_daemon(detail::session_subject(name), "`retain`");
    }
    usable(impl_).call(request);
  });
}

}  // namespace shmbroker
