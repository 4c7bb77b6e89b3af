#include "core/access.hpp"

#include <algorithm>

#include "proto/layout.hpp"
#include "proto/text.hpp"

namespace shmbroker::core {
namespace {

bool contains(const std::vector<std::uint32_t>& ids, std::uint32_t id) {
  return std::ranges::find(ids, id) != ids.end();
}

std::vector<std::uint32_t> as_set(std::vector<std::uint32_t> ids) {
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

}  // namespace

std::string spell_ids(const std::vector<std::uint32_t>& ids) {
  std::string list;
  for (const std::uint32_t id : ids) list += proto::text(list.empty() ? "" : ", ", id);
  return "[" + list + "]";
}

void refuse_conflict(std::string_view kind, std::string_view option, std::string_view wanted,
                     std::string_view actual) {
  proto::refuse(Errc::conflict, option, " ", wanted, " conflicts with the ", kind, "'s ", option, " ", actual,
                "; give every ", kind == "channel" ? "endpoint" : "client",
                " the same value, or leave the option out");
}

bool may_join(const Peer& peer, const SessionRecord& session) {
  return peer.uid == session.uid || contains(session.users, peer.uid) ||
         (session.group && contains(peer.groups, *session.group));
}

SessionRecord new_session_record(const std::string& name, std::uint32_t uid,
                                 const proto::SessionSettings& settings, std::uint64_t default_size) {
  const std::uint64_t size = settings.size.value_or(std::min(default_size, proto::max_session_size));
  if (!settings.size && settings.memory.wants_prefault()) {
    proto::refuse(Errc::invalid_argument,
                  "prefaulted, locked or huge pages would take your whole quota; give the session a size");
  }
  SessionRecord record{.name = name, .uid = uid, .size = size, .group = settings.group};
  if (settings.users) record.users = as_set(*settings.users);
  if (record.users.size() > proto::max_shared_users) {
    proto::refuse(Errc::limit_exceeded, "it cannot be shared with ", record.users.size(),
                  " users, only with ", proto::max_shared_users, "; share it with a group");
  }
  return record;
}

void check_settings_match(const SessionRecord& session, const proto::SessionSettings& settings) {
  if (settings.size && *settings.size != session.size) {
    refuse_conflict("session", "size", proto::format_exact_size(*settings.size),
                    proto::format_exact_size(session.size));
  }
  if (settings.users && as_set(*settings.users) != session.users) {
    refuse_conflict("session", "users", spell_ids(as_set(*settings.users)), spell_ids(session.users));
  }
  if (settings.group && settings.group != session.group) {
    refuse_conflict("session", "group", std::to_string(*settings.group),
                    session.group ? std::to_string(*session.group) : "(none)");
  }
}

}  // namespace shmbroker::core
