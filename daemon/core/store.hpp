// A session's records. Changes gather in memory, and commit() makes all of them durable with one write.
//
// The order everywhere is: prepare what nobody can see yet, commit, then show it in control memory or in a
// reply. An id or extent that a transaction frees is not reused before that transaction commits.
#pragma once

#include <cstdint>
#include <optional>

#include "core/host.hpp"
#include "core/state_log.hpp"
#include "core/table.hpp"

namespace shmbroker::core {

class Store {
 public:
  /// Reads what the host's state memory holds. Throws UnknownState.
  explicit Store(SessionHost& host);

  /// False if no session was ever committed here.
  [[nodiscard]] bool exists() const { return !session_.empty(); }
  [[nodiscard]] const SessionRecord& session() const { return session_.at(0); }
  SessionRecord& edit_session() { return session_.edit(0); }
  std::uint32_t take_serial();

  void commit();

  Table<PagesRecord> pages;
  Table<ClientRecord> clients;
  Table<ChannelRecord> channels;
  Table<EndpointRecord> endpoints;
  Table<LinkRecord> links;
  Table<LeaseRecord> leases;
  Table<MemoryRecord> memories;

 private:
  template <class Visit>
  void each_table(Visit visit);

  Table<SessionRecord> session_;
  StateLog log_;
};

}  // namespace shmbroker::core
