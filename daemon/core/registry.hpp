// The node's sessions: their beginning and end, their turns, and the budget that they share.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "core/session.hpp"

namespace shmbroker::core {

class Registry final : private Treasurer {
 public:
  using Key = std::pair<std::uint32_t, std::string>;  // uid and name

  Registry(Host& host, Accounts& accounts) : host_(host), accounts_(accounts) {}

  /// Throws proto::Refusal.
  Session& create(const SessionRecord& record, const std::vector<MemoryRecord>& segments);
  /// Takes up the sessions from before a restart. Throws UnknownState before it has touched any.
  void restore(std::vector<std::unique_ptr<SessionHost>> hosts);
  void end(Session& session, proto::Fate fate, const std::string& why);

  [[nodiscard]] const std::map<Key, Session*>& sessions() const { return by_key_; }
  [[nodiscard]] Session* find(const Key& key) const;
  [[nodiscard]] Session* find(std::uint64_t token) const;

  /// Gives a session a turn now. False if that ended it. Throws Fault.
  bool turn(Session& session);
  /// Gives it one at the next run_due().
  void schedule(const Session& session);
  /// Gives one turn to each session whose time has come.
  void run_due();
  [[nodiscard]] std::optional<TimePoint> next_due() const;

 private:
  Relief relieve(Arena& arena, std::uint32_t uid, const Fit& fit) override;
  /// After a death or the end of a session, which may have freed what they lack.
  void schedule_short_of_budget();
  Session& adopt(std::unique_ptr<SessionHost> host, Store store);

  Host& host_;
  Accounts& accounts_;
  std::map<std::uint64_t, std::unique_ptr<Session>> by_token_;
  std::map<Key, Session*> by_key_;
  std::map<std::uint64_t, TimePoint> due_;
  std::set<const Arena*> short_of_budget_;  // compared, never followed
  std::optional<TimePoint> next_check_;     // of every client's lock; only while there are clients
};

}  // namespace shmbroker::core
