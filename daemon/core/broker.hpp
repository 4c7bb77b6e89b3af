// The core's front: it takes a request or an event, decides, and returns the reply.
// It makes no system call; what it needs of the machine goes through Host.
#pragma once

#include <optional>

#include "core/registry.hpp"

namespace shmbroker::core {

/// One control connection.
struct Caller {
  Peer peer;
  bool greeted = false;
  bool deferred = false;  // its request has been tried before, and the dead were looked for then
  std::optional<proto::Joined> member{};
};

class Broker {
 public:
  Broker(Host& host, Limits limits, std::uint32_t own_uid)
      : host_(host), accounts_(std::move(limits)), registry_(host, accounts_), own_uid_(own_uid) {}

  /// No reply means: run what is due, then pass the same request again.
  std::optional<proto::Reply> handle(Caller& caller, const proto::Envelope<proto::Request>& request);
  void hang_up(const Caller& caller);
  void doorbell(std::uint64_t token);
  /// A client has shut the doorbell down, so the session can no longer be served.
  void doorbell_broken(std::uint64_t token);

  /// See Session::vacant_seat. Null also if the caller is no member.
  [[nodiscard]] std::shared_ptr<Charge> vacant_seat(const Caller& caller) const;
  /// How many of the user's clients have no connection.
  [[nodiscard]] std::size_t count_vacant_seats(std::uint32_t uid) const;

  [[nodiscard]] Registry& registry() { return registry_; }
  [[nodiscard]] Accounts& accounts() { return accounts_; }

 private:
  using Outcome = std::optional<proto::Reply>;

  static Outcome serve(Caller& caller, std::uint64_t id, const proto::Hello& request);
  Outcome serve(Caller& caller, std::uint64_t id, const proto::Join& request);
  Outcome serve(Caller& caller, std::uint64_t id, const proto::Rejoin& request);
  Outcome serve(Caller& caller, std::uint64_t id, const proto::Open& request);
  Outcome serve(Caller& caller, std::uint64_t id, const proto::Listen& request);
  Outcome serve(Caller& caller, std::uint64_t id, const proto::Map& request);
  Outcome serve(Caller& caller, std::uint64_t id, const proto::Prepared& request);
  Outcome serve(Caller& caller, std::uint64_t id, const proto::List& request);
  Outcome serve(Caller& caller, std::uint64_t id, const proto::Survey& request);
  Outcome serve(Caller& caller, std::uint64_t id, const proto::Describe& request);
  Outcome serve(Caller& caller, std::uint64_t id, const proto::Create& request);
  Outcome serve(Caller& caller, std::uint64_t id, const proto::Purge& request);

  /// Brings a session up to date, which may end it. False if the request has to wait for a cleanup.
  bool catch_up(const Caller& caller, Session*& session);
  [[nodiscard]] Session* session_of(const proto::Joined& member) const;
  [[nodiscard]] Session& own_session(const Caller& caller) const;
  [[nodiscard]] Session* look_up(const Caller& caller, const std::string& name,
                                 std::optional<std::uint32_t> owner) const;
  [[nodiscard]] bool is_admin(const Caller& caller) const;
  [[nodiscard]] bool may_see(const Caller& caller, const Session& session) const;
  Session& create(const Caller& caller, const std::string& name, const proto::SessionSettings& settings,
                  bool persistent, const std::string& segment_name = {});

  Host& host_;
  Accounts accounts_;
  Registry registry_;
  std::uint32_t own_uid_;
};

}  // namespace shmbroker::core
