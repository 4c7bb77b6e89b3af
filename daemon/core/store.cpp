#include "core/store.hpp"

#include "proto/json_fields.hpp"

namespace shmbroker::core {

/// A key is the table's number, which is part of the stored format, above the record's id.
template <class Visit>
void Store::each_table(Visit visit) {
  constexpr std::uint64_t step = std::uint64_t{1} << 32U;
  visit(1 * step, session_);
  visit(2 * step, pages);
  visit(3 * step, clients);
  visit(4 * step, channels);
  visit(5 * step, endpoints);
  visit(6 * step, links);
  visit(7 * step, leases);
  visit(8 * step, memories);
}

Store::Store(SessionHost& host)
    : log_(host.state(), [&host](Extent stale) { host.discard(Memory::state, stale); }) {
  std::size_t loaded = 0;
  each_table([&](std::uint64_t base, auto& table) {
    const auto end = log_.values().upper_bound(base | 0xffffffffU);
    for (auto next = log_.values().lower_bound(base); next != end; ++next, ++loaded) {
      try {
        proto::from_json_value(proto::Json::from_cbor(next->second), "record",
                               table.load(static_cast<std::uint32_t>(next->first)));
      } catch (const std::exception& error) {
        throw UnknownState(proto::text("a session's state has a record that cannot be read: ", error.what()));
      }
    }
  });
  if (loaded != log_.values().size()) throw UnknownState("a session's state has records of a later release");
}

std::uint32_t Store::take_serial() {
  std::uint32_t& serial = edit_session().last_serial;
  do {
    serial = (serial + 1) % proto::serial_limit;  // after a wrap, step over what is still in use
  } while (serial == 0 || channels.find(serial) != nullptr || leases.find(serial) != nullptr);
  return serial;
}

void Store::commit() {
  std::vector<StateLog::Change> changes;
  each_table([&](std::uint64_t base, auto& table) {
    for (const std::uint32_t id : std::exchange(table.changed_, {})) {
      changes.push_back({.key = base | id});
      if (const auto* record = table.find(id)) {
        changes.back().value = proto::Json::to_cbor(proto::to_json_value(*record));
      }
    }
  });
  log_.commit(changes);
}

}  // namespace shmbroker::core
