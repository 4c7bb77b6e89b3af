#include "core/broker.hpp"

#include <algorithm>
#include <system_error>

#include "core/access.hpp"

namespace shmbroker::core {
namespace {

using proto::refuse;

[[noreturn]] void refuse_unknown() {
  refuse(Errc::not_found, "there is no such session that you may see; `shmctl list` shows those there are");
}

[[noreturn]] void refuse_departed() {
  refuse(Errc::daemon_lost, "the daemon no longer knows this client; open a new Session");
}

std::string spell(const std::vector<std::uint32_t>& versions) {
  std::string list;
  for (const std::uint32_t version : versions) list += proto::text(list.empty() ? "" : "/", version);
  return list.empty() ? "none" : list.substr(0, 64);
}

}  // namespace

std::optional<proto::Reply> Broker::handle(Caller& caller, const proto::Envelope<proto::Request>& request) {
  Outcome outcome;
  try {
    if (!caller.greeted && !std::holds_alternative<proto::Hello>(request.body)) {
      refuse(Errc::protocol_error, "the first message must be \"hello\"");
    }
    outcome =
        std::visit([&](const auto& body) { return this->serve(caller, request.id, body); }, request.body);
  } catch (const proto::Refusal& refusal) {
    outcome = proto::to_failure(refusal.errc(), refusal.what());
  } catch (const std::system_error& error) {
    const bool no_fds = error.code() == std::errc::too_many_files_open;
    outcome =
        proto::to_failure(no_fds ? Errc::limit_exceeded : Errc::system,
                          proto::text("the daemon ", error.what(),
                                      no_fds ? "; end some clients, or raise its limit on open files" : ""));
  } catch (const Corruption& corruption) {
    if (Session* session = caller.member ? session_of(*caller.member) : nullptr) {
      registry_.end(*session, proto::Fate::corrupt, proto::text("ended: ", corruption.what()));
    }
    outcome = proto::to_failure(Errc::corrupt, "its control memory was overwritten; open a new Session");
  }
  caller.deferred = !outcome;
  return outcome;
}

void Broker::hang_up(const Caller& caller) {
  Session* session = caller.member ? session_of(*caller.member) : nullptr;
  if (session == nullptr) return;
  session->liveness().note_hang_up(caller.member->client);
  registry_.turn(*session);
}

std::shared_ptr<Charge> Broker::vacant_seat(const Caller& caller) const {
  const Session* session = caller.member ? session_of(*caller.member) : nullptr;
  return session == nullptr ? nullptr : session->vacant_seat(caller.member->client);
}

std::size_t Broker::count_vacant_seats(std::uint32_t uid) const {
  std::size_t count = 0;
  for (const auto& [key, session] : registry_.sessions()) {
    for (const auto& [id, client] : session->context().store.clients) {
      if (client.uid == uid && session->vacant_seat(id)) ++count;
    }
  }
  return count;
}

void Broker::doorbell(std::uint64_t token) {
  if (Session* session = registry_.find(token)) registry_.turn(*session);
}

void Broker::doorbell_broken(std::uint64_t token) {
  if (Session* session = registry_.find(token)) {
    registry_.end(*session, proto::Fate::corrupt, "ended, because a client shut its doorbell down");
  }
}

Broker::Outcome Broker::serve(Caller& caller, std::uint64_t /*id*/, const proto::Hello& request) {
  if (std::ranges::count(request.protocols, proto::protocol_version) == 0 ||
      std::ranges::count(request.layouts, proto::layout_version) == 0) {
    refuse(Errc::version_mismatch, "the client is release ", proto::quote(request.release.substr(0, 64)),
           " (protocol ", spell(request.protocols), ", layout ", spell(request.layouts),
           ") and the daemon is release ", proto::quote(proto::release_name), " (protocol ",
           proto::protocol_version, ", layout ", proto::layout_version, "); upgrade the older one");
  }
  caller.greeted = true;
  return proto::Welcome{proto::protocol_version, proto::layout_version, std::string(proto::release_name)};
}

Broker::Outcome Broker::serve(Caller& caller, std::uint64_t /*id*/, const proto::Join& request) {
  if (caller.member) refuse(Errc::protocol_error, "this connection has joined a session already");
  proto::check_name(proto::NameOf::session, request.session);
  const std::uint32_t owner = request.owner.value_or(caller.peer.uid);
  Session* session = registry_.find({owner, request.session});
  if (session != nullptr && !may_join(caller.peer, session->record())) session = nullptr;
  if (!catch_up(caller, session)) return std::nullopt;
  if (session == nullptr && owner != caller.peer.uid) {
    refuse(Errc::permission_denied, "user ", owner, " has no such session that is shared with user ",
           caller.peer.uid, "; its owner must create it first, and name you in `users` or `group`");
  }
  if (request.segment_name) {
    proto::check_name(proto::NameOf::region, *request.segment_name);
    if (request.segment ||
        request.settings.memory.numa_nodes.value_or(std::vector<std::uint32_t>()).size() > 1)
      refuse(Errc::invalid_argument,
             "`segment_name` means one segment; leave out `segment`, and give one NUMA node at most");
  }
  if (session == nullptr)
    session = &create(caller, request.session, request.settings, false, request.segment_name.value_or(""));
  registry_.schedule(*session);  // ends it again if the rest fails
  session->check_settings(request.segment_name
                              ? proto::SessionSettings{{}, request.settings.users, request.settings.group}
                              : request.settings);
  caller.member = session->join(caller.peer, request);
  if (!caller.member) return std::nullopt;
  return *caller.member;
}

Broker::Outcome Broker::serve(Caller& caller, std::uint64_t /*id*/, const proto::Rejoin& request) {
  const proto::Joined member{request.session, request.client, request.client_serial};
  Session* session = session_of(member);
  if (caller.member || session == nullptr ||
      session->context().store.clients.at(member.client).uid != caller.peer.uid) {
    refuse_departed();
  }
  caller.member = member;
  session->liveness().note_connection(member.client);
  return proto::Done{};
}

Broker::Outcome Broker::serve(Caller& caller, std::uint64_t id, const proto::Open& request) {
  Session* session = &own_session(caller);
  if (!catch_up(caller, session)) return std::nullopt;
  registry_.schedule(own_session(caller));
  return own_session(caller).open(caller.member->client, id, request);
}

Broker::Outcome Broker::serve(Caller& caller, std::uint64_t /*id*/, const proto::Listen& request) {
  own_session(caller).listen(caller.member->client, request.link);
  return proto::Done{};
}

Broker::Outcome Broker::serve(Caller& caller, std::uint64_t /*id*/, const proto::Map& request) {
  return own_session(caller).map(caller.member->client, request.memory);
}

Broker::Outcome Broker::serve(Caller& caller, std::uint64_t /*id*/, const proto::Prepared& request) {
  own_session(caller).note_prepared(request.memory);
  return proto::Done{};
}

Broker::Outcome Broker::serve(Caller& caller, std::uint64_t /*id*/, const proto::List& /*request*/) {
  proto::Listing listing;
  for (const auto& [key, session] : registry_.sessions()) {
    if (may_see(caller, *session)) listing.sessions.push_back({key.second, key.first});
  }
  return listing;
}

Broker::Outcome Broker::serve(Caller& caller, std::uint64_t /*id*/, const proto::Survey& /*request*/) {
  const Limits& limits = accounts_.limits();
  const Service service = host_.service();
  proto::Report report{.release = std::string(proto::release_name),
                       .keeps_state = service.manager && service.store_size != 0U,
                       .manager = service.manager,
                       .store_size = service.store_size,
                       .config_file = service.config_file,
                       .config_fault = service.config_fault};
  report.quotas = {{{}, "bytes", accounts_.node_used()[Resource::bytes], limits.budget},
                   {{}, "fds", accounts_.node_used()[Resource::fds], limits.node_fds}};
  std::set<std::uint32_t> uids{caller.peer.uid};
  if (is_admin(caller)) {
    for (const auto& [key, session] : registry_.sessions()) {
      uids.insert(key.first);
      for (const auto& [id, client] : session->context().store.clients) uids.insert(client.uid);
    }
  }
  for (const std::uint32_t uid : uids) {
    for (std::size_t index = 0; index < resource_names.size(); ++index) {
      const auto resource = static_cast<Resource>(index);
      report.quotas.push_back({uid, std::string(resource_names.at(index)), accounts_.used(uid, resource),
                               limits.of(uid)[resource], limits.users.contains(uid)});
    }
  }
  return report;
}

Broker::Outcome Broker::serve(Caller& caller, std::uint64_t /*id*/, const proto::Describe& request) {
  Session* session = look_up(caller, request.session, request.owner);
  if (session != nullptr && !caller.deferred) session->look_at_everything();
  if (!catch_up(caller, session)) return std::nullopt;
  if (session == nullptr) refuse_unknown();
  return session->describe();
}

Broker::Outcome Broker::serve(Caller& caller, std::uint64_t /*id*/, const proto::Create& request) {
  proto::check_name(proto::NameOf::session, request.session);
  Session* session = registry_.find({caller.peer.uid, request.session});
  if (!catch_up(caller, session)) return std::nullopt;
  if (session == nullptr) {
    create(caller, request.session, request.settings, true);
  } else {
    session->check_settings(request.settings);
    session->make_persistent();
  }
  return proto::Done{};
}

Broker::Outcome Broker::serve(Caller& caller, std::uint64_t /*id*/, const proto::Purge& request) {
  // Never another user's session unless that user is named.
  Session* session = look_up(caller, request.session, request.owner.value_or(caller.peer.uid));
  if (!catch_up(caller, session)) return std::nullopt;
  if (session == nullptr) {
    refuse(Errc::not_found, "user ", request.owner.value_or(caller.peer.uid),
           " has no such session; `shmctl list` shows the owners, and --owner names one");
  }
  if (session->record().uid != caller.peer.uid && !is_admin(caller)) {
    refuse(Errc::permission_denied, "only user ", session->record().uid,
           ", root or the daemon's user may purge it");
  }
  if (request.retained) {
    session->purge_retained(*request.retained, request.dry_run);
    registry_.turn(*session);
    return proto::Done{};
  }
  if (const std::size_t clients = session->context().store.clients.size(); clients != 0 && !request.force) {
    refuse(Errc::in_use, "it has ", clients, clients == 1 ? " client" : " clients",
           "; end them, or purge with --force");
  }
  if (!request.dry_run) {
    registry_.end(*session, proto::Fate::purged,
                  proto::text("purged by user ", caller.peer.uid, ", pid ", caller.peer.pid));
  }
  return proto::Done{};
}

bool Broker::catch_up(const Caller& caller, Session*& session) {
  if (session == nullptr) return true;
  if (!caller.deferred) session->liveness().find_dead(8);
  if (!registry_.turn(*session)) session = nullptr;
  return session == nullptr || !session->is_cleaning_up();
}

Session* Broker::session_of(const proto::Joined& member) const {
  Session* session = registry_.find(member.session);
  const ClientRecord* client =
      session == nullptr ? nullptr : session->context().store.clients.find(member.client);
  return client != nullptr && client->serial == member.client_serial ? session : nullptr;
}

Session& Broker::own_session(const Caller& caller) const {
  if (!caller.member) refuse(Errc::protocol_error, "this connection has joined no session");
  Session* session = session_of(*caller.member);
  if (session == nullptr) refuse_departed();
  return *session;
}

Session* Broker::look_up(const Caller& caller, const std::string& name,
                         std::optional<std::uint32_t> owner) const {
  proto::check_name(proto::NameOf::session, name);
  Session* found = registry_.find({owner.value_or(caller.peer.uid), name});
  if (found != nullptr || owner) return found != nullptr && may_see(caller, *found) ? found : nullptr;
  for (const auto& [key, session] : registry_.sessions()) {
    if (key.second != name || !may_see(caller, *session)) continue;
    if (found != nullptr) {
      refuse(Errc::invalid_argument, "users ", found->record().uid, " and ", key.first,
             " both have a session of that name; say which with --owner");
    }
    found = session;
  }
  return found;
}

bool Broker::is_admin(const Caller& caller) const {
  return caller.peer.uid == 0 || caller.peer.uid == own_uid_;
}

bool Broker::may_see(const Caller& caller, const Session& session) const {
  return is_admin(caller) || may_join(caller.peer, session.record());
}

Session& Broker::create(const Caller& caller, const std::string& name, const proto::SessionSettings& settings,
                        bool persistent, const std::string& segment_name) {
  const Limits& limits = accounts_.limits();
  const std::uint64_t quota = std::min(limits.of(caller.peer.uid)[Resource::bytes], limits.budget);
  SessionRecord record =
      new_session_record(name, caller.peer.uid, settings, std::max(quota, proto::page_size));
  record.persistent = persistent;
  std::vector<MemoryRecord> segments = plan_memories(record.size, settings.memory);
  segments.front().name = segment_name;
  return registry_.create(record, segments);
}

}  // namespace shmbroker::core
