// Memory for hardware: alignment, prefaulting, locking, huge pages, NUMA, and read-only clients.
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <set>
#include <sstream>

#include "os/mapping.hpp"
#include "os/placement.hpp"
#include "support/fixture.hpp"

using namespace testing;

namespace {

/// A field of /proc/self/smaps for the mapping that starts there, in bytes.
std::uint64_t mapping_field(const void* start, const std::string& key) {
  std::ostringstream heading;
  heading << '\n' << std::hex << reinterpret_cast<std::uintptr_t>(start) << '-';
  const std::string maps = read_file("/proc/self/smaps");
  return std::stoull(maps.substr(maps.find(key + ":", maps.find(heading.str())) + key.size() + 1)) * kib;
}

bool has_pool() { return number_after("/proc/meminfo", "HugePages_Free:") >= 32; }
bool has_numa() { return std::filesystem::exists("/sys/devices/system/node/node0"); }

}  // namespace

TEST_CASE("an allocation has the alignment that it asks for in every process") {
  Fixture fixture;
  Sender out = fixture.sender();
  Session other = Session::open("s");
  Receiver in = other.receiver("c");
  for (const std::size_t alignment : {1UL, 128UL, 512UL, 4 * kib, 64 * kib, 2 * mib}) {
    for (const std::size_t size : {8UL, 200UL, 5000UL, 127 * kib, mib}) {
      for (std::uint64_t number = 0; number < 3; ++number)
        out.send(numbered(out.allocate(size, std::align_val_t{alignment}), number));
      for (std::uint64_t number = 0; number < 3; ++number) {
        const Message message = in.receive().value();
        CHECK(reinterpret_cast<std::uintptr_t>(message.bytes().data()) % std::max(alignment, 64UL) == 0);
        CHECK(std::pair(message.size(), number_of(message)) == std::pair(size, number));
      }
    }
  }
  for (const std::size_t alignment : {0UL, 96UL, 4 * mib})
    CHECK_HAS(ERROR_OF(other.allocate(1, std::align_val_t{alignment})).what(), "a power of two up to 2 MiB");
}

TEST_CASE("a prefaulted session is prepared once and keeps its pages under pressure") {
  const Daemon daemon({.config = R"({"limits": {"bytes": "256MiB"}})"});
  Numbers steps;
  const ProgressNotice note = [&](std::uint64_t done, std::uint64_t total) {
    steps.push_back(done * 100 / total);
  };
  Node::connect().create("s", {.size = 128 * mib, .prefault = true, .on_progress = note});
  CHECK(steps == Numbers{50, 100});
  CHECK(inspect().segments.at(0).is_prepared);
  CHECK(ERROR_OF(Session::open("rival").allocate(200 * mib)).errc() == Errc::limit_exceeded);
  CHECK_HAS(ERROR_OF(Session::open("large", {.size = 200 * mib, .prefault = true})).what(),
            "prefaulting it needs 200 MiB");
  CHECK_HAS(ERROR_OF(Session::open("vague", {.prefault = true})).what(), "give the session a size");
  CHECK(ERROR_OF(Session::open("s", {.lock = true})).errc() == Errc::conflict);

  std::vector<unsigned char> resident(128 * mib / os::page_size());
  const auto look = [&](const MemoryRange& range) {
    ::mincore(const_cast<std::byte*>(range.bytes.data()), range.bytes.size(), resident.data());
  };
  const Session session = Session::open("s", {.prefault = true, .on_map = look, .on_progress = note});
  CHECK(std::ranges::count(resident, 0) == 0);
  CHECK(steps.size() == 2);
  CHECK(Node::connect().sessions().size() == 1);
}

TEST_CASE("memory is locked or the error says which limit to raise") {
  const Daemon daemon;
  Session session = Session::open("s");
  const Region region = session.create_region(64 * kib, nullptr, {.lock = true});
  CHECK(mapping_field(region.bytes().data(), "Locked") == 64 * kib);
  CHECK(inspect().regions.at(0).is_locked);

  std::filesystem::permissions(daemon.folder.path(), std::filesystem::perms::others_exec,
                               std::filesystem::perm_options::add);
  Actor limited({"limit_locking"});
  if (::geteuid() == 0) limited.tell("user uid=40001");
  const std::string error = limited.ask("open session=locked size=8MiB lock=1");
  CHECK_HAS(error, "unavailable: session \"locked\": cannot lock 8 MiB");
  CHECK_HAS(error, "may lock 64 KiB; raise that (ulimit -l");
  CHECK(Node::connect().sessions().size() == 1);
}

TEST_CASE("huge pages come from the pool or are transparent and later clients get them too") {
  const Daemon daemon;
  try {
    Node::connect().create("s", {.size = 7 * mib, .huge_pages = HugePages::any});
  } catch (const Error& error) {
    CHECK_HAS(error.what(), "vm.nr_hugepages");
    SKIP_UNLESS(error.errc() != Errc::unavailable, "this kernel gives no huge pages");
  }
  const bool pooled = inspect().segments.at(0).huge_pages == HugePages::pool;
  const std::string key = pooled ? "Private_Hugetlb" : "ShmemPmdMapped";
  CHECK(inspect().committed_bytes == 8 * mib);
  const void* start = nullptr;
  Session session =
      Session::open("s", {.huge_pages = HugePages::any, .on_map = [&](const MemoryRange& range) {
                            start = start == nullptr ? range.bytes.data() : start;
                          }});
  numbered(session.allocate(7 * mib), 1);
  CHECK(mapping_field(start, key) == 8 * mib);
  const Region region = session.create_region(3 * mib, nullptr, {.huge_pages = HugePages::any});
  CHECK(mapping_field(region.bytes().data(), key) == 4 * mib);
}

TEST_CASE("huge pages that cannot be had are one error with the remedy and leave nothing") {
  SKIP_UNLESS(!has_pool(), "this machine has a pool of huge pages");
  const Daemon daemon;
  const Error error =
      ERROR_OF(Node::connect().create("s", {.size = 64 * mib, .huge_pages = HugePages::pool}));
  CHECK(error.errc() == Errc::unavailable);
  CHECK_HAS(error.what(), "lacks 32 free pages of 2 MiB");
  CHECK(Node::connect().sessions().empty());
  Node::connect().create("s");
  Session session = Session::open("s");
  ::prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  const Error refusal =
      ERROR_OF(session.create_region(64 * mib, nullptr, {.name = "r", .huge_pages = HugePages::any}));
  ::prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
  CHECK_HAS(refusal.what(), "cannot make transparent huge pages");
  CHECK(inspect().regions.empty());
}

TEST_CASE("each segment is bound to its node and serves those who choose it") {
  SKIP_UNLESS(has_numa(), "this kernel has no NUMA");
  const Daemon daemon;
  CHECK_HAS(ERROR_OF(Session::open("s", {.numa_nodes = {{0, 999}}})).what(), "NUMA node 999");
  Session session = Session::open("s", {.size = 8 * mib, .numa_nodes = {{0, 0}}});
  CHECK_HAS(read_file("/proc/self/numa_maps"), "bind:0 file=/memfd:shmbroker-segment");
  CHECK_HAS(ERROR_OF(session.allocate(5 * mib)).what(), "its segment of the session is 4 MiB");
  CHECK_HAS(ERROR_OF(session.sender("c", {.segment = 2})).what(), "no segment 2");
  CHECK_HAS(ERROR_OF(Session::open("s", {.numa_nodes = {{0}}})).what(),
            "[0] conflicts with the session's NUMA nodes [0, 0]");
  {
    const Message first = session.allocate(4 * mib);
    CHECK(!session.try_allocate(1, 0s));
    Sender out = session.sender("c", {.segment = 1});
    send_numbers(out, 0, 1, 3 * mib);
    const Message second = Session::open("s", {.segment = 1}).allocate(mib);
    CHECK(inspect().segments.at(1).used_bytes == 4 * mib);
    Actor({"open", "receiver", "expect"}).kill();
  }
  CHECK(accounts_are_zero());
}

TEST_CASE("a read-only client that writes by mistake faults alone") {
  Fixture fixture;
  Sender out = fixture.sender();
  Receiver in = fixture.receiver({}, "d");
  Region region = fixture.session.create_region(kib, nullptr);
  Message message = numbered(GENERATE(true, false) ? out.allocate(64) : region.message(0, 64), 5);
  out.send(numbered(out.allocate(64), 4));
  out.send(message.share());
  Actor reader({"open read_only=1", "receiver", "sender channel=d", "forward", "take", "share", "check"},
               {"ASAN_OPTIONS=handle_segv=0", "TSAN_OPTIONS=handle_segv=0 ignore_noninstrumented_modules=1"});
  CHECK_HAS(reader.ask("allocate"), "a read-only client cannot allocate");
  CHECK_HAS(reader.ask("region"), "a read-only client cannot create a region");
  reader.start("scribble");
  CHECK(reader.wait() == 128 + SIGSEGV);
  CHECK(number_of(message) == 5);
  CHECK(in.receive().value().is_writable());
}

TEST_CASE("shmctl creates and shows and purges prepared memory") {
  SKIP_UNLESS(has_numa(), "this kernel has no NUMA");
  const Daemon daemon;
  const auto shmctl = [](Words words) {
    words.insert(words.begin(), program("shmctl"));
    return run(words);
  };
  CHECK_HAS(shmctl({"create", "s", "--size", "4M", "--prefault", "--numa", "0,0"}).output,
            "segment 1: 2 MiB, prefaulted, NUMA node 0");
  CHECK_HAS(shmctl({"create", "s", "--region", "card", "--size", "64K", "--lock"}).output,
            "region \"card\": 64 KiB, prefaulted, locked");
  CHECK_HAS(shmctl({"show", "s"}).output, "card    -        64 KiB       0   0 B  prefaulted, locked");
  CHECK_HAS(shmctl({"show", "s", "--json"}).output, R"("name": "card")");
  CHECK(shmctl({"create", "t", "--size", "4M", "--huge-pages=maybe"}).status == 2);
  CHECK(shmctl({"create", "t", "--region", "card"}).status == 2);
  CHECK(shmctl({"create", "t", "--size", "4M", "--numa", "999"}).status == 1);
  CHECK(shmctl({"create", "t", "--region", "r", "--size", "4M", "--numa", "999"}).status == 1);
  CHECK(Node::connect().sessions().size() == 1);
  CHECK(shmctl({"purge", "s", "--region", "none"}).status == 1);
  CHECK(shmctl({"purge", "s", "--region", "card", "--dry-run"}).status == 0);
  CHECK(inspect().regions.size() == 1);
  CHECK(shmctl({"purge", "s", "--region", "card"}).status == 0);
  CHECK(inspect().regions.empty());
}

// tests/service/qemu/hardware.sh runs these on two NUMA nodes with a core each, and 16 and 8 pages in their
// pools.

TEST_CASE("every page lies on the node that was asked for, whoever touches it", "[.][two nodes]") {
  const Daemon daemon;
  const HugePages pages = GENERATE(HugePages::none, HugePages::pool);
  const std::uint32_t own = GENERATE(0U, 1U);
  cpu_set_t core{};
  CPU_SET(own, &core);
  REQUIRE(::sched_setaffinity(0, sizeof core, &core) == 0);
  const auto nodes_of = [](std::span<const std::byte> bytes) {
    std::set<std::uint32_t> nodes;
    for (std::size_t at = 0; at < bytes.size(); at += 512 * kib) nodes.insert(os::node_of(&bytes[at]));
    return nodes;
  };
  {
    Session session = Session::open("s", {.size = 16 * mib, .huge_pages = pages, .numa_nodes = {{0, 1}}});
    CHECK(nodes_of(session.allocate(4 * mib).bytes()) == std::set{own});
    Sender out = session.sender("c", {.segment = 1 - own});
    Message message = numbered(out.allocate(6 * mib), 0);
    CHECK(nodes_of(message.bytes()) == std::set{1 - own});
    out.send(std::move(message));
    Actor({"open", "receiver", "expect"}).kill();
    const Region region =
        session.create_region(4 * mib, nullptr, {.huge_pages = pages, .numa_node = 1 - own});
    CHECK(nodes_of(region.bytes()) == std::set{1 - own});
    CHECK(number_after("/proc/meminfo", "HugePages_Free:") == (pages == HugePages::pool ? 14 : 24));
  }
  CHECK(eventually([] { return number_after("/proc/meminfo", "HugePages_Free:") == 24; }));
}

TEST_CASE("a node whose pool is short gives an error, although the other has enough", "[.][two nodes]") {
  const Daemon daemon;
  const Error error =
      ERROR_OF(Session::open("s", {.size = 20 * mib, .huge_pages = HugePages::pool, .numa_nodes = {{1}}}));
  CHECK(error.errc() == Errc::unavailable);
  CHECK_HAS(error.what(), "NUMA node 1 had 8 of the 10 huge pages");
  CHECK(eventually([] { return number_after("/proc/meminfo", "HugePages_Free:") == 24; }));
}

TEST_CASE("the doctor is right about both kinds of huge page", "[.][two nodes]") {
  const Daemon daemon;
  const std::string findings = run({program("shmctl"), "doctor"}).output;
  CHECK_HAS(findings, "the pool has 48 MiB free of 48 MiB");
  try {
    static_cast<void>(Session::open("s", {.size = 4 * mib, .huge_pages = HugePages::transparent}));
    CHECK_HAS(findings, "transparent ones can be had");
  } catch (const Error& error) {
    CHECK_HAS(error.what(), "needs Linux 6.1");
    CHECK_HAS(findings, "transparent ones cannot be had");
  }
}
