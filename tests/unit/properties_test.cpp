// Seeded random operations, checked against a model that is too simple to be wrong.
#include <deque>
#include <random>

#include "proto/journal.hpp"
#include "proto/size_classes.hpp"
#include "support/catch.hpp"
#include "support/fake_host.hpp"

using namespace testing;

TEST_CASE("the extent allocator agrees with a bitmap") {
  std::mt19937 random(GENERATE(range(1U, 9U)));
  constexpr std::uint64_t size = 200;
  core::ExtentSet set({0, size});
  std::vector<bool> model(size, true);
  for (int step = 0; step < 1500; ++step) {
    const std::uint64_t offset = random() % size;
    const core::Extent extent{offset, random() % std::min<std::uint64_t>(24, size - offset + 1)};
    const auto first = model.begin() + static_cast<long>(offset);
    REQUIRE(set.overlap(extent) ==
            static_cast<std::uint64_t>(std::count(first, first + static_cast<long>(extent.size), true)));
    const bool add = random() % 2 == 0;
    add ? set.add(extent) : set.remove(extent);
    std::fill_n(first, extent.size, add);

    std::vector<core::Extent> runs;
    for (std::uint64_t at = 0; at < size; ++at) {
      if (model[at] && (runs.empty() || runs.back().end() != at)) runs.push_back({at, 0});
      if (model[at]) ++runs.back().size;
    }
    REQUIRE(set.extents() == runs);
    REQUIRE(set.total() == static_cast<std::uint64_t>(std::count(model.begin(), model.end(), true)));
    std::ranges::stable_sort(runs, {}, &core::Extent::size);
    REQUIRE(set.largest() == (runs.empty() ? 0 : runs.back().size));
    const std::uint64_t wanted = 1 + random() % 30;
    const auto best = std::ranges::lower_bound(runs, wanted, {}, &core::Extent::size);
    REQUIRE(set.best_fit(wanted) == (best == runs.end() ? std::nullopt : std::optional(best->offset)));
  }
}

TEST_CASE("a journal delivers each ticket once and in order to readers that die at any step") {
  std::mt19937 random(GENERATE(range(1U, 9U)));
  const SparseMemory memory(proto::control_size);
  const proto::Control control(memory.bytes().data());
  const auto capacity = static_cast<std::uint32_t>(1 + random() % 9);
  const proto::Journal journal(control, 3, 0, capacity);
  proto::JournalWriter writer(journal);
  // Several balance, and each may be a whole ring behind the others.
  const bool balance = GENERATE(false, true);
  std::vector readers(balance ? 3 : 1, proto::JournalReader(journal, balance));
  std::deque<std::pair<proto::TicketId, std::uint64_t>> queued;
  std::vector<proto::Parcel> used;
  for (proto::TicketId id = 0; id < 12; ++id) proto::Transition::release(control.ticket(id), 0);

  for (std::uint64_t step = 0; step < 4000; ++step) {
    const auto action = random() % 8;
    proto::JournalReader& reader = readers[random() % readers.size()];
    if (action < 4 && writer.room(1) > 0) {
      const auto id = static_cast<proto::TicketId>(random() % 12);
      const auto generation = proto::Transition::allocate(control.ticket(id), 0, 1);
      REQUIRE(generation.has_value() ==
              (std::ranges::count(queued, id, &decltype(queued)::value_type::first) == 0));
      if (!generation) continue;
      control.ticket(id).sequence = static_cast<std::uint32_t>(writer.head());
      REQUIRE(!journal.is_published(control.ticket(id)));
      writer.publish({id, *generation}, {step, 0}, 0);
      REQUIRE(journal.is_published(control.ticket(id)));
      queued.emplace_back(id, step);
      REQUIRE(queued.size() <= capacity);
    } else if (action < 7 && reader.has_next()) {
      const proto::Parcel parcel = reader.peek();
      if (reader.claim(parcel, {.client = 2, .channel = 1, .contender = balance ? 5 : proto::nobody})) {
        const auto handle = proto::Handle::unpack(parcel.handle);
        REQUIRE(queued.front() == std::pair(handle.ticket, proto::Extras::unpack(parcel.extras).size));
        queued.pop_front();
        proto::Transition::release(control.ticket(handle.ticket), handle.generation);
        used.push_back(parcel);
      }
      if (random() % 2 == 0) reader.acknowledge();
    } else if (action == 7) {
      reader = proto::JournalReader(journal, balance);  // its predecessor died before it acknowledged
    } else if (!reader.has_next()) {
      REQUIRE(queued.empty());
      reader.acknowledge();
    }
    if (!used.empty())
      REQUIRE(!journal.is_waiting(proto::Handle::unpack(used[random() % used.size()].handle)));
  }
  CHECK(used.size() > 100);
}

TEST_CASE("the state log reads back as its last commit") {
  std::mt19937 random(GENERATE(range(1U, 5U)));
  const SparseMemory memory(1U << 20U);
  int compactions = 0;
  const auto discard = [&](core::Extent extent) { memory.discard(extent), ++compactions; };
  core::StateLog log(memory.bytes(), discard);
  std::map<std::uint64_t, std::vector<std::uint8_t>> model;
  for (int step = 0; step < 600; ++step) {
    std::vector<core::StateLog::Change> changes(1 + random() % 4);
    for (auto& change : changes) {
      change = {random() % 20,
                std::vector<std::uint8_t>(random() % 3 * (random() % 200), static_cast<std::uint8_t>(step))};
      model[change.key] = change.value;
    }
    std::erase_if(model, [](const auto& entry) { return entry.second.empty(); });
    log.commit(changes);
    if (random() % 8 == 0) log = core::StateLog(memory.bytes(), discard);
    REQUIRE(std::ranges::equal(log.values(), model, [](const auto& a, const auto& b) {
      return a.first == b.first && std::ranges::equal(a.second, b.second);
    }));
  }
  CHECK(compactions > 1);
}

TEST_CASE("a slot holds its size and wastes at most an eighth above 1 KiB") {
  std::mt19937_64 random(GENERATE(1U));
  for (int step = 0; step < 20000; ++step) {
    const std::uint64_t size =
        step < 5000 ? static_cast<std::uint64_t>(step) : random() % proto::max_session_size >> random() % 34;
    const std::uint64_t slot = proto::slot_size_for(size);
    REQUIRE((slot >= size && slot % 64 == 0 && slot - size <= std::max<std::uint64_t>(64, size / 8)));
    REQUIRE(proto::size_class(slot) == proto::size_class(size));
    REQUIRE(proto::size_class(size) < proto::size_class_count);
  }
}
