// A session's records. Changes gather in memory, and commit() makes all of them durable with one write.
//
// The order everywhere is: prepare what nobody can see yet, commit, then show it in control memory or in a
// reply. An id or extent that a transaction frees is not reused before that transaction commits.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "core/host.hpp"
#include "core/records.hpp"
#include "core/state_log.hpp"

namespace shmbroker::core {

template <class Record>
class Table {
 public:
  [[nodiscard]] auto begin() const { return records_.begin(); }
  [[nodiscard]] auto end() const { return records_.end(); }
  [[nodiscard]] auto from(std::uint32_t id) const { return records_.lower_bound(id); }
  [[nodiscard]] std::size_t size() const { return records_.size(); }
  [[nodiscard]] bool empty() const { return records_.empty(); }
  [[nodiscard]] const Record& at(std::uint32_t id) const { return records_.at(id); }
  [[nodiscard]] const Record* find(std::uint32_t id) const {
    const auto found = records_.find(id);
    return found == records_.end() ? nullptr : &found->second;
  }

  /// The lowest id that has no record, from `id` on.
  [[nodiscard]] std::uint32_t vacancy(std::uint32_t id = 0) const {
    for (auto next = from(id); next != end() && next->first == id; ++next) ++id;
    return id;
  }

  /// Creates the record if there is none.
  Record& edit(std::uint32_t id) {
    changed_.insert(id);
    return records_[id];
  }
  void erase(std::uint32_t id) {
    changed_.insert(id);
    records_.erase(id);
  }

 private:
  friend class Store;
  std::map<std::uint32_t, Record> records_;
  std::set<std::uint32_t> changed_;
};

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
