#include "client/base/options.hpp"

#include <cerrno>

#include "os/placement.hpp"
#include "os/users.hpp"
#include "proto/layout.hpp"
#include "proto/text.hpp"

namespace shmbroker::detail {
namespace {

std::uint32_t require_id(std::optional<std::uint32_t> id, std::string_view kind, const std::string& name) {
  if (!id) {
    proto::refuse(Errc::not_found, "this machine has no ", kind, " ", proto::quote(name),
                  "; correct the name, or give the number");
  }
  return *id;
}

}  // namespace

std::optional<std::uint32_t> to_uid(const std::optional<std::string>& user) {
  if (!user) return std::nullopt;
  return require_id(os::find_user(*user), "user", *user);
}

proto::SessionSettings to_settings(const Given<SessionOptions>& given) {
  proto::SessionSettings settings{.size = given[&SessionOptions::size],
                                  .memory = {given[&SessionOptions::prefault], given[&SessionOptions::lock],
                                             known(given[&SessionOptions::huge_pages], "huge_pages"),
                                             given[&SessionOptions::numa_nodes]}};
  if (settings.memory.numa_nodes && settings.memory.numa_nodes->size() > proto::max_segments) {
    proto::refuse(Errc::limit_exceeded, "`numa_nodes` has ", settings.memory.numa_nodes->size(),
                  " entries, and the most is ", proto::max_segments, "; use more sessions");
  }
  if (const auto users = given[&SessionOptions::users]) {
    if (users->size() > proto::max_shared_users) {
      proto::refuse(Errc::limit_exceeded, "`users` has ", users->size(), " entries, and the most is ",
                    proto::max_shared_users, "; share with a group");
    }
    auto& uids = settings.users.emplace();
    for (const std::string& user : *users) uids.push_back(require_id(os::find_user(user), "user", user));
  }
  if (const auto group = given[&SessionOptions::group])
    settings.group = require_id(os::find_group(*group), "group", *group);
  return settings;
}

proto::Join to_join(std::string_view name, const Given<SessionOptions>& given) {
  proto::check_name(proto::NameOf::session, name);
  if (const auto segment = given[&SessionOptions::segment_name])
    proto::check_name(proto::NameOf::region, *segment);
  return {.session = std::string(name),
          .owner = to_uid(given[&SessionOptions::owner]),
          .settings = to_settings(given),
          .client_name = proto::to_client_name(
              given[&SessionOptions::client_name].value_or(program_invocation_short_name)),
          .cap = given[&SessionOptions::cap],
          .reserve = given[&SessionOptions::reserve].value_or(0),
          .read_only = given[&SessionOptions::read_only].value_or(false),
          .segment = given[&SessionOptions::segment],
          .numa_node = os::current_numa_node(),
          .revision = proto::client_revision,
          .segment_name = given[&SessionOptions::segment_name]};
}

proto::Open to_open(proto::Role role, std::string_view channel, const Given<ChannelOptions>& given) {
  proto::check_name(proto::NameOf::channel, channel);
  const std::optional<std::string> type = given[&ChannelOptions::type];
  proto::check_type(type);
  const std::optional<std::string> label = given[&ChannelOptions::label];
  if (label) proto::check_name(proto::NameOf::channel, *label);
  const bool frames_all = known(given[&ChannelOptions::framing], "framing") == Framing::every_handle;
  const bool balance = given[&ChannelOptions::balance].value_or(!frames_all);
  if (balance && frames_all) {
    proto::refuse(Errc::invalid_argument,
                  "`balance` takes handles that no socket has brought, so it conflicts with "
                  "Framing::every_handle; leave one of them out");
  }
  return {.role = role,
          .channel = std::string(channel),
          .pattern = known(given[&ChannelOptions::pattern], "pattern"),
          .link = known(given[&ChannelOptions::link], "link"),
          .capacity = given[&ChannelOptions::capacity],
          .senders = given[&ChannelOptions::senders],
          .redeliver = given[&ChannelOptions::redeliver],
          .lossy = given[&ChannelOptions::lossy],
          .backlog = given[&ChannelOptions::backlog],
          .tap = given[&ChannelOptions::tap].value_or(false),
          .type = type,
          .segment = given[&ChannelOptions::segment],
          .balance = balance,
          .marks = given[&ChannelOptions::marks],
          .await_channel = given[&ChannelOptions::await_channel],
          .retain = given[&ChannelOptions::retain],
          .every = given[&ChannelOptions::every],
          .buffer = given[&ChannelOptions::buffer],
          .transient = given[&ChannelOptions::transient],
          .label = label};
}

proto::Open to_open(std::uint64_t size, const Given<RegionOptions>& given) {
  proto::RegionSettings region{size,
                               given[&RegionOptions::name],
                               {given[&RegionOptions::prefault], given[&RegionOptions::lock],
                                known(given[&RegionOptions::huge_pages], "huge_pages")},
                               given[&RegionOptions::keep],
                               given[&RegionOptions::tag],
                               given[&RegionOptions::flags]};
  if (region.name) proto::check_name(proto::NameOf::region, *region.name);
  if (const auto node = given[&RegionOptions::numa_node]) region.memory.numa_nodes = {*node};
  return {.role = proto::Role::creator, .region = region};
}

}  // namespace shmbroker::detail
