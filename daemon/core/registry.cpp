#include "core/registry.hpp"

#include <algorithm>

#include "proto/crash_point.hpp"

namespace shmbroker::core {
namespace {

constexpr std::chrono::seconds check_interval{1};

}  // namespace

Session& Registry::create(const SessionRecord& record, const std::vector<MemoryRecord>& segments) {
  accounts_.require(record.uid, Resource::sessions, 1);
  accounts_.require(record.uid, Resource::fds, fds_per_session + segments.size());
  std::unique_ptr<SessionHost> host = host_.create_session();
  proto::crash_point("session.prepared");
  host->control().header().magic.store(proto::layout_magic);
  Store store(*host);
  store.edit_session() = record;
  try {
    for (MemoryId id = 0; id < segments.size(); ++id) create_memory(*host, store, id, segments[id]);
  } catch (...) {
    host->end();
    throw;
  }
  store.commit();
  Session& session = adopt(std::move(host), std::move(store));
  session.context().log(Severity::info, "created with a size of " + proto::format_size(record.size));
  return session;
}

void Registry::restore(std::vector<std::unique_ptr<SessionHost>> hosts) {
  std::vector<Store> stores;
  stores.reserve(hosts.size());
  for (const auto& host : hosts) stores.emplace_back(*host);
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    // A daemon that died while it ended a session leaves some of its descriptors.
    const bool whole = std::ranges::all_of(
        stores[i].memories, [&](const auto& memory) { return hosts[i]->has_memory(memory.first); });
    if (!stores[i].exists() || !whole ||
        find({stores[i].session().uid, stores[i].session().name}) != nullptr) {
      hosts[i]->end();
      continue;
    }
    Session& session = adopt(std::move(hosts[i]), std::move(stores[i]));
    session.context().log(Severity::info, "taken up after a restart");
    session.look_at_everything();
  }
}

Session& Registry::adopt(std::unique_ptr<SessionHost> host, Store store) {
  Treasurer& treasurer = *this;
  auto owned = std::make_unique<Session>(host_, accounts_, treasurer, std::move(host), std::move(store));
  Session& session = *owned;
  by_token_.emplace(session.token(), std::move(owned));
  by_key_.emplace(Key{session.record().uid, session.record().name}, &session);
  schedule(session);
  return session;
}

void Registry::end(Session& session, proto::Fate fate, const std::string& why) {
  session.context().log(fate == proto::Fate::corrupt ? Severity::error : Severity::info, why);
  session.end(fate);
  const std::uint64_t token = session.token();
  by_key_.erase({session.record().uid, session.record().name});
  due_.erase(token);
  by_token_.erase(token);
  schedule_short_of_budget();
}

void Registry::schedule_short_of_budget() {
  if (short_of_budget_.empty()) return;
  for (const auto& [token, session] : by_token_) {
    if (short_of_budget_.contains(&session->arena())) schedule(*session);
  }
  short_of_budget_.clear();
}

Session* Registry::find(const Key& key) const {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? nullptr : found->second;
}

Session* Registry::find(std::uint64_t token) const {
  const auto found = by_token_.find(token);
  return found == by_token_.end() ? nullptr : found->second.get();
}

bool Registry::turn(Session& session) {
  due_.erase(session.token());
  const Store& store = session.context().store;
  const std::size_t holders = store.clients.size() + store.memories.size();
  try {
    if (const auto next = session.turn()) due_[session.token()] = *next;
  } catch (const Corruption& corruption) {
    end(session, proto::Fate::corrupt,
        proto::text("ended, because its control memory is unusable: ", corruption.what()));
    return false;
  } catch (const std::exception& error) {
    // Under its own type, a failed system call would pass for the answer to a request.
    throw Fault(proto::text("session ", proto::quote(session.record().name), ": ", error.what()));
  }
  if (store.clients.size() + store.memories.size() < holders) schedule_short_of_budget();
  if (session.has_clients()) {
    if (!next_check_) next_check_ = host_.now() + check_interval;
  } else if (!session.record().persistent && !session.is_being_joined()) {
    const bool queued = !session.context().store.links.empty();
    end(session, proto::Fate::running,
        queued ? "ended with its last client; what was still queued is gone" : "ended with its last client");
    return false;
  }
  return true;
}

void Registry::schedule(const Session& session) { due_[session.token()] = host_.now(); }

void Registry::run_due() {
  if (next_check_ && *next_check_ <= host_.now()) {
    next_check_.reset();
    for (const auto& [token, session] : by_token_) {
      session->look_at_everything();
      if (session->has_clients()) schedule(*session);
    }
  }
  const TimePoint now = host_.now();
  std::vector<std::uint64_t> tokens;
  for (const auto& [token, due] : due_) {
    if (due <= now) tokens.push_back(token);
  }
  for (const std::uint64_t token : tokens) turn(*by_token_.at(token));
}

std::optional<TimePoint> Registry::next_due() const {
  std::optional<TimePoint> next = next_check_;
  for (const auto& [token, due] : due_) next = std::min(next.value_or(due), due);
  return next;
}

Relief Registry::relieve(Arena& arena, std::uint32_t uid, const Fit& fit) {
  const bool is_quota = fit.obstacle == proto::Obstacle::quota;
  const std::uint64_t room =
      is_quota ? accounts_.user_room(uid, Resource::bytes) : accounts_.node_room(Resource::bytes);
  std::vector<Arena*> others;
  for (const auto& [key, session] : by_key_) {
    if (&session->arena() != &arena && (!is_quota || key.first == uid)) others.push_back(&session->arena());
  }
  // Nothing is taken from anyone unless that can succeed.
  const std::uint64_t needed = std::max(fit.extent.size, fit.new_bytes);
  std::uint64_t within_reach = room;
  for (const Arena* other : others) within_reach += other->reclaimable_bytes(other->survey());
  if (within_reach < needed && within_reach + arena.reclaimable_bytes(arena.survey()) < needed) {
    short_of_budget_.insert(&arena);
    return within_reach + arena.charged_bytes() < needed ? Relief::never : Relief::none;
  }

  // Last from the asker, whose unused pages may be the very ones it is about to lease.
  others.push_back(&arena);
  const std::uint64_t missing = fit.new_bytes - std::min(room, fit.new_bytes);
  for (Arena* giver : others) {
    const std::uint64_t given = giver->give_back(missing);
    if (given != 0) return given >= missing && giver != &arena ? Relief::made : Relief::partial;
  }
  return Relief::none;
}

}  // namespace shmbroker::core
